#include <plait/custom.hpp>

#include <algorithm>

#include "base/text.hpp"
#include "graph/attributes.hpp"
#include "graph/c_function.hpp"
#include "ir/build.hpp"
#include "ir/custom.hpp"
#include "tensor/lazy/freeze.hpp"
#include "tensor/transforms/custom_rules.hpp"

namespace plait::graph {
namespace {

/// A rule may use its own op, as that of a linear one does. The op has its rules again this many
/// times, for higher derivatives, and then goes without.
constexpr int deepest_rule = 2;

/// While it lives, this thread is tracing a rule of the op of that name.
class WithinRule {
 public:
  explicit WithinRule(std::string_view op) { open().push_back(op); }
  WithinRule(const WithinRule&) = delete;
  WithinRule& operator=(const WithinRule&) = delete;
  ~WithinRule() { open().pop_back(); }

  static bool is_too_deep(std::string_view op) {
    return std::ranges::count(open(), op) >= deepest_rule;
  }

 private:
  static std::vector<std::string_view>& open() {
    thread_local std::vector<std::string_view> ops;
    return ops;
  }
};

Types types_of(const Tensors& tensors) {
  Types types;
  types.reserve(tensors.size());
  for (const Tensor& x : tensors) types.push_back({x.dtype(), x.shape()});
  return types;
}

/// One application of a custom op.
struct Application {
  const CustomOp& op;
  const Attributes& attributes;
  Where where;

  [[noreturn]] void reject(std::string_view what) const {
    tensor::fail_at(where, "custom op \"{}\": {}", op.name, what);
  }

  void require_complete() const {
    if (op.name.empty()) reject("it needs a name");
    if (static_cast<bool>(op.body) == (op.function != nullptr)) {
      reject("it needs either a body or a function");
    }
    if (op.function != nullptr && !op.types) reject("its function needs a type rule");
  }

  [[nodiscard]] Tensors by_function(const Tensors& inputs) const {
    ir::Custom node = {.kind = op.name,
                       .domain = op.domain == "ai.onnx" ? "" : op.domain,
                       .attributes = settings_of(attributes)};
    node.native = native_of(op.function, op.context, node.attributes);
    std::vector<tensor::Names> names;
    for (const Type& type : op.types(types_of(inputs), attributes)) {
      node.types.push_back({type.dtype, tensor::extents_of(type.shape)});
      names.push_back(tensor::names_of(type.shape));
    }
    const auto build = [&](const tensor::Values& operands) {
      return results_of(make_node(node, operands));
    };
    return tensor::make_tensors(inputs, std::move(names), where, build);
  }

  [[nodiscard]] Tensors by_body(const Tensors& inputs) const {
    const Types wanted = op.types ? op.types(types_of(inputs), attributes) : Types();
    Tensors outputs = op.body(inputs, attributes);
    if (outputs.empty()) reject("its body gives no output");
    if (op.types && types_of(outputs) != wanted) {
      reject(fmt::format("its type rule gives {}, but its body gives {}", bracketed(wanted),
                         bracketed(types_of(outputs))));
    }
    return outputs;
  }

  [[nodiscard]] tensor::Closure trace_op(const Tensors& inputs) const {
    tensor::Tracer tracer("custom op", where);
    const Tensors stand_ins = tracer.parameters_like(inputs);
    return close_and_freeze(tracer, op.body ? by_body(stand_ins) : by_function(stand_ins));
  }

  [[nodiscard]] tensor::Closure trace_rule(tensor::Mode mode, const CustomOp::Derivative& rule,
                                           const Tensors& inputs, const tensor::Closure& f) const {
    const WithinRule within(op.name);
    tensor::Tracer tracer("custom op", where);
    const auto flat = [&](const Tensors& xs, const Tensors& ys, const Tensors& changes) {
      return rule(xs, ys, changes, attributes);
    };
    return close_and_freeze(
        tracer, run_rule(tracer, mode, detail::FlatRule(flat), inputs, f, op.name, where));
  }
};

}  // namespace

Tensors CustomOp::operator()(const Tensors& inputs, const Attributes& attributes,
                             Where where) const {
  const Application application = {*this, attributes, where};
  application.require_complete();
  const bool has_rules = (jvp || vjp) && !WithinRule::is_too_deep(name);
  if (!body && !has_rules) return application.by_function(inputs);

  const tensor::Closure f = application.trace_op(inputs);
  std::map<tensor::Mode, tensor::Closure> rules;
  const auto add_rule = [&](tensor::Mode mode, const Derivative& rule) {
    if (has_rules && rule) rules.emplace(mode, application.trace_rule(mode, rule, inputs, f));
  };
  add_rule(tensor::Mode::forward, jvp);
  add_rule(tensor::Mode::reverse, vjp);
  return record_composite(ir::custom_kind(name), inputs, f, rules, where);
}

}  // namespace plait::graph
