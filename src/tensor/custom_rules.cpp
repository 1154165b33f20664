// A function with a derivative rule of its own becomes a composite that carries the rule.

#include <plait/tracing.hpp>

#include "ir/build.hpp"
#include "rewrite/instantiate.hpp"
#include "tensor/derivative.hpp"

namespace plait::detail {
namespace {

using ir::joined;
using tensor::Closure;
using tensor::Values;
using Types = std::vector<ir::Type>;

enum class Mode : std::uint8_t { forward, reverse };

std::string_view kind_of(Mode mode) { return mode == Mode::forward ? "custom_jvp" : "custom_vjp"; }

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

/// The rule takes the arguments, the results and the changes, and then what it captures.
Closure trace_rule(Mode mode, FlatRule rule, const Tensors& arguments, const Closure& f,
                   Where where) {
  tensor::Tracer tracer(kind_of(mode), where);
  const Tensors xs = tracer.parameters_like(arguments);
  Tensors ys;
  for (const ir::Value& y : f.function.results()) {
    ys.push_back(tracer.parameter(y.type(), f.names[ys.size()]));
  }
  Tensors changes = rule(xs, ys, tracer.parameters_like(mode == Mode::forward ? xs : ys));
  const std::string role = fmt::format("{}: the rule's derivative", kind_of(mode));
  for (std::size_t i = 0; i < changes.size(); ++i) {
    changes[i] =
        tensor::align_change(role, changes[i], (mode == Mode::forward ? ys : xs)[i], where);
  }
  return tracer.close(changes);
}

/// `f` with `rule`. The operands are the arguments, what `f` captures and what the rule does. The
/// rule covers only the arguments.
Values apply_with_rule(Mode mode, const Closure& f, const Closure& rule, const Values& operands) {
  const std::size_t inputs = f.function.parameters().size();
  const std::size_t arguments = inputs - f.captured.size();
  const Types results = types_of(f.function.results());
  const auto body = [&](const Values& values, ir::Effects& effects) {
    return rewrite::instantiate(f.function, Cursor(values).take(inputs), effects);
  };
  const auto derivative = [&](const Values& values, ir::Effects& effects) {
    Cursor cursor(values);
    const Values xs = cursor.take(arguments);
    cursor.take(f.captured.size());
    const Values captured = cursor.take(rule.captured.size());
    const Values ys = cursor.take(results.size());
    const Values given = cursor.take(mode == Mode::forward ? arguments : results.size());
    return rewrite::instantiate(rule.function, joined(joined(xs, ys), joined(given, captured)),
                                effects);
  };
  const Types types = types_of(operands);
  const Types changes =
      mode == Mode::forward ? types_of(Cursor(operands).take(arguments)) : results;
  ir::Composite op = {std::string(kind_of(mode)), tensor::build_function(types, body)};
  (mode == Mode::forward ? op.jvp : op.vjp) =
      tensor::build_function(joined(joined(types, results), changes), derivative);
  return ir::results_of(ir::make_node(std::move(op), operands));
}

Tensors custom_call(Mode mode, FlatCall& call, FlatRule flat_rule, Where where) {
  const Tensors arguments = call.arguments.tensors();
  const Closure f = tensor::trace_call(kind_of(mode), call, where);
  const Closure rule = trace_rule(mode, flat_rule, arguments, f, where);
  if (!f.function.effects().binders.empty() || !rule.function.effects().binders.empty()) {
    tensor::fail_at(where, "{}: no extent in the function or its rule may depend on data",
                    kind_of(mode));
  }
  const auto build = [&](const Values& operands, ir::Effects&) {
    return apply_with_rule(mode, f, rule, operands);
  };
  tensor::Lineage hidden = f.hidden;
  hidden.add(rule.hidden);
  return record(joined(tensor::cells_of(arguments), joined(f.captured, rule.captured)), f.names,
                where, build, hidden);
}

}  // namespace

Tensors custom_jvp(FlatCall& call, FlatRule rule, Where where) {
  return custom_call(Mode::forward, call, rule, where);
}

Tensors custom_vjp(FlatCall& call, FlatRule rule, Where where) {
  return custom_call(Mode::reverse, call, rule, where);
}

}  // namespace plait::detail
