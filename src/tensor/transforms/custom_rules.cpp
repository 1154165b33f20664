#include "tensor/transforms/custom_rules.hpp"

#include "ir/build.hpp"
#include "rewrite/instantiate.hpp"
#include "tensor/transforms/derivative.hpp"

namespace plait {
namespace tensor {
namespace {

using ir::joined;

/// Hands out consecutive runs of values.
class Cursor {
 public:
  explicit Cursor(const Values& values) : next_(values.begin()) {}

  Values take(std::size_t count) {
    const auto first = next_;
    next_ += static_cast<std::ptrdiff_t>(count);
    return {first, next_};
  }

 private:
  Values::const_iterator next_;
};

/// `rule` as a region of a composite with these `operands` and `results`. What it captures are the
/// operands from `first_captured` on. It covers only the first `arguments`.
ir::Region rule_region(Mode mode, const Closure& rule, const std::vector<ir::Type>& operands,
                       const std::vector<ir::Type>& results, std::size_t arguments,
                       std::size_t first_captured) {
  const auto changes = mode == Mode::forward ? ir::first_of(operands, arguments) : results;
  const auto derivative = [&](const Values& values, ir::Effects& effects) {
    Cursor cursor(values);
    const Values all = cursor.take(operands.size());
    const Values outputs_and_changes = cursor.take(results.size() + changes.size());
    const Values captured = ir::first_of(ir::rest_of(all, first_captured), rule.captured.size());
    return rewrite::instantiate(
        rule.function, joined(joined(ir::first_of(all, arguments), outputs_and_changes), captured),
        effects);
  };
  return build_function(joined(joined(operands, results), changes), derivative);
}

}  // namespace

std::vector<Tensor> run_rule(Tracer& tracer, Mode mode, detail::FlatRule rule,
                             const std::vector<Tensor>& arguments, const Closure& f,
                             std::string_view name, Where where) {
  const std::vector<Tensor> xs = tracer.parameters_like(arguments);
  std::vector<Tensor> ys;
  ys.reserve(f.names.size());
  for (const ir::Value& y : f.function.results()) {
    ys.push_back(tracer.parameter(y.type(), f.names[ys.size()]));
  }
  std::vector<Tensor> changes =
      rule(xs, ys, tracer.parameters_like(mode == Mode::forward ? xs : ys));
  const std::vector<Tensor>& changed = mode == Mode::forward ? ys : xs;
  if (changes.size() != changed.size()) {
    fail_at(where, "{}: the rule must give {} derivatives, not {}", name, changed.size(),
            changes.size());
  }
  const std::string role = fmt::format("{}: the rule's derivative", name);
  for (std::size_t i = 0; i < changes.size(); ++i) {
    changes[i] = align_change(role, changes[i], changed[i], where);
  }
  return changes;
}

std::vector<Tensor> record_composite(const std::string& kind, const std::vector<Tensor>& arguments,
                                     const Closure& f, const std::map<Mode, Closure>& rules,
                                     Where where) {
  Cells operands = cells_of(arguments);
  Lineage hidden;
  const auto take_in = [&](const Closure& part) {
    if (!part.function.effects().binders.empty()) {
      fail_at(where, "{}: no extent in the function or its rule may depend on data", kind);
    }
    operands = joined(std::move(operands), part.captured);
    hidden.add(part.hidden);
  };
  take_in(f);
  for (const auto& [mode, rule] : rules) take_in(rule);

  const auto build = [&](const Values& values, ir::Effects&) {
    const std::vector<ir::Type> types = types_of(values);
    const std::size_t inputs = f.function.parameters().size();
    const auto body = [&](const Values& parameters, ir::Effects& effects) {
      return rewrite::instantiate(f.function, ir::first_of(parameters, inputs), effects);
    };
    ir::Composite op = {kind, build_function(types, body)};
    std::size_t first_captured = inputs;
    for (const auto& [mode, rule] : rules) {
      (mode == Mode::forward ? op.jvp : op.vjp) = rule_region(
          mode, rule, types, types_of(f.function.results()), arguments.size(), first_captured);
      first_captured += rule.captured.size();
    }
    return ir::results_of(ir::make_node(std::move(op), values));
  };
  return record(std::move(operands), f.names, where, build, hidden);
}

}  // namespace tensor

namespace detail {
namespace {

Tensors custom_call(const char* kind, tensor::Mode mode, FlatCall& call, FlatRule rule,
                    Where where) {
  const Tensors arguments = call.arguments.tensors();
  const tensor::Closure f = tensor::trace_call(kind, call, where);
  const auto trace_rule = [&] {
    tensor::Tracer tracer(kind, where);
    return tracer.close(run_rule(tracer, mode, rule, arguments, f, kind, where));
  };
  return record_composite(kind, arguments, f, {{mode, trace_rule()}}, where);
}

}  // namespace

Tensors custom_jvp(FlatCall& call, FlatRule rule, Where where) {
  return custom_call("custom_jvp", tensor::Mode::forward, call, rule, where);
}

Tensors custom_vjp(FlatCall& call, FlatRule rule, Where where) {
  return custom_call("custom_vjp", tensor::Mode::reverse, call, rule, where);
}

}  // namespace detail
}  // namespace plait
