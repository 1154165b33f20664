#include "formats/onnx/export/writer.hpp"

#include <algorithm>
#include <limits>

#include "base/error.hpp"
#include "base/overloaded.hpp"
#include "formats/onnx/export/arithmetic.hpp"
#include "ir/build.hpp"
#include "ir/composite.hpp"
#include "ir/compute_type.hpp"
#include "ir/custom.hpp"
#include "ops/random.hpp"

namespace plait::onnx::writer {
namespace {

/// The layout that an elementwise op's operands have in common; otherwise, the plain one.
AxisList shared_order(const Views& operands) {
  AxisList plain = ir::axis_range(0, operands.front().rank());
  for (const View& leader : operands) {
    if (std::ranges::count(leader.sources, no_axis) > 0) continue;
    AxisList order = plain;
    std::ranges::sort(order, {}, [&](int axis) { return leader.sources[axis]; });
    const auto follows = [&](const View& x) {
      AxisList long_axes = order;
      std::erase_if(long_axes, [&](int axis) { return x.held(axis) == 1; });
      return std::ranges::is_sorted(ir::pick(x.sources, long_axes));
    };
    if (std::ranges::all_of(operands, follows)) return order;
  }
  return plain;
}

/// Leaves the broadcasting to ONNX. What all the operands repeat, the result repeats.
View elementwise(const Site& at, const std::function<Var(const Vars&)>& compute) {
  const Views operands = at.operands();
  const AxisList order = shared_order(operands);
  Vars inputs;
  AxisList stored_axes;
  for (const View& x : operands) {
    const auto is_stored = [&](int axis) { return x.sources[axis] != no_axis; };
    const AxisList own(std::ranges::find_if(order, is_stored), order.end());
    inputs.push_back(compact(x, own));
    if (own.size() > stored_axes.size()) stored_axes = own;
  }
  View y = repeated(compute(inputs), at.shape());
  for (const int axis : stored_axes) {
    Expr extent = 1;
    for (const View& x : operands) {
      const Expr held = x.held(axis);
      const bool is_full = extent == y.shape[axis] || held == y.shape[axis];
      extent = is_full ? y.shape[axis] : ir::broadcast_extent(extent, held);
    }
    y.sources[axis] = static_cast<int>(y.stored.size());
    y.stored.push_back(extent);
  }
  return y;
}

View write(const ir::Unary& op, const Site& at) {
  return at.operand(0).of(unary(op.kind, at.operand(0).var));
}

View write(const ir::Cast& op, const Site& at) {
  return at.operand(0).of(cast(at.operand(0).var, op.dtype));
}

View write(const ir::Bitcast& op, const Site& at) {
  return at.operand(0).of(bitcast(at.operand(0).var, op.dtype));
}

bool is_widened_two(ir::Value x) {
  while (is_view(x.node->op())) x = ir::Value(x.operand(0));
  if (x.as<ir::Cast>() == nullptr) return false;
  const std::optional<Scalar> value = ir::uniform_value(x.operand(0));
  return value && value->to_double() == 2;
}

View write(const ir::Binary& op, const Site& at) {
  if (std::optional<View> layer = joined_to_layer(op, at)) return *std::move(layer);
  // ONNX Runtime fuses a norm with such a `Pow` into an op of mixed dtypes, and then refuses that.
  if (op.kind == BinaryOp::pow && at.operand(1).stored.empty() &&
      is_widened_two(at.node.operands()[1])) {
    return elementwise(at, [](const Vars& x) { return binary(BinaryOp::mul, x[0], x[0]); });
  }
  // A shortcut may drop the second operand, and with it a shape that only that has.
  const bool is_scalar = at.operand(1).stored.empty();
  const auto known = is_scalar ? ir::uniform_value(at.node.operands()[1]) : std::nullopt;
  return elementwise(at, [&](const Vars& x) { return binary(op.kind, x[0], x[1], known); });
}

View write(const ir::Compare& op, const Site& at) {
  return elementwise(at, [&](const Vars& x) { return compare(op.kind, x[0], x[1]); });
}

View write(const ir::Select& /*op*/, const Site& at) {
  return elementwise(at, [](const Vars& x) { return select(x[0], x[1], x[2]); });
}

View write(const ir::Constant& op, const Site& at) {
  const std::string& label = at.node.origin().label;
  if (const std::optional<std::size_t> position = at.writer.weight_index.find(label, op.value)) {
    const Weight& weight = at.writer.weights[*position];
    return whole(at.graph.initializer(weight.name, weight.value), at.shape());
  }
  if (op.value.shape().empty()) return whole(at.graph.literal(op.value), {});
  return whole(at.graph.initializer(label.empty() ? "constant" : label, op.value), at.shape());
}

View write(const ir::Iota& op, const Site& at) {
  Extents& extents = at.extents;
  const Vars range = {extents.scalar(0), extents.scalar(op.extent), extents.scalar(1)};
  return whole(operate("Range", range), at.shape());
}

View write(const ir::FromExtent& op, const Site& at) {
  return whole(at.extents.scalar(op.extent), {});
}

View write(const ir::ToExtent& op, const Site& at) {
  const Var value = compact(at.operand(0), {no_axis});
  at.extents.bind(op.symbol, value);
  // No `Check` can ask for these, since a symbol's bounds are taken as proved.
  const auto [lowest, highest] = op.symbol.bounds();
  const Var inside = operate("Max", {value, at.extents.of(lowest)});
  const Var holds = test("Equal", {value, operate("Min", {inside, at.extents.of(highest)})});
  at.graph.add_check(fmt::format("check: {}{} is in its range", message_prefix(at.node.origin()),
                                 op.symbol.name()),
                     convert(operate("Not", {holds}), DType::i64));
  return at.operand(0);
}

View write(const ir::Reshape& op, const Site& at) {
  const View& x = at.operand(0);
  if (std::optional<View> same = regrouped(x, op.shape)) return *std::move(same);
  return whole(reshaped(at.extents, dense(at.extents, x), x.shape, op.shape), op.shape);
}

View write(const ir::Expand& op, const Site& at) {
  View y = at.operand(0);
  y.shape = op.shape;
  return y;
}

View write(const ir::Permute& op, const Site& at) { return permuted(at.operand(0), op.order); }

/// A word of 48 random bits, which is new at each call.
Var random_word(Graph& graph, bool has_seed) {
  constexpr std::int64_t bits = 48;
  Attributes attributes;
  if (graph.opset() == usual_opset) {
    if (has_seed) attributes.push_back({"seed", 1.0F});
    attributes.push_back({"shape", Integers{1}});
    attributes.push_back({"dtype", data_type_of(DType::f64)});
    attributes.push_back({"high", static_cast<float>(std::int64_t{1} << bits)});
    return convert(graph.add_with_outputs("RandomUniform", {DType::f64}, {}, attributes)[0],
                   DType::u64);
  }
  // At later opsets, this is the one op that draws in ONNX Runtime.
  // With the seed 0, its first two calls would draw the same.
  if (has_seed) attributes.push_back({"seed", 1});
  std::vector<double> powers = {1};
  while (std::ssize(powers) < bits) powers.push_back(2 * powers.back());
  const Var values = graph.literal(Array::from(powers, {bits}));
  const Vars inputs = {values, like(values, 0.5), graph.literal(traits(DType::boolean).one)};
  const Vars kept =
      graph.add_with_outputs("Dropout", {DType::f64, DType::boolean}, inputs, attributes);
  return convert(operate("ReduceSum", {select(kept[1], values, like(values, 0))}), DType::u64);
}

View write(const ir::Custom& op, const Site& at) {
  if (!ops::is_call_keys(at.node)) {
    fail("{}{} cannot be written as ONNX: it is a custom op without a body",
         message_prefix(at.node.origin()), op.kind);
  }
  // The keys are the same throughout a call, so no loop may draw them.
  Graph& graph = at.graph;
  if (!at.writer.keys) {
    at.writer.keys = graph.in_main([&] {
      const Vars words = {random_word(graph, true), random_word(graph, false)};
      return operate("Concat", words, {{"axis", 0}});
    });
  }
  return whole(*at.writer.keys, at.shape());
}

Views write(const ir::Decomposable auto& /*op*/, const Site& at) {
  return at.writer.write(*decomposition_of(at.node), at.operands());
}

View write(const ir::Weight& op, const Site& at) {
  fail("{}{} cannot be written as ONNX", message_prefix(at.node.origin()), op.name);
}

View write(const ir::Parameter& /*op*/, const Site& /*at*/) {
  fail("a function uses a parameter that is not its own");
}

Views write_node(const Site& at) {
  const ir::Node& node = at.node;
  const auto is_empty = [](const ir::Type& type) { return type.elements() == 0; };
  // Many of ONNX Runtime's operators refuse an empty tensor.
  if (std::ranges::all_of(node.types(), is_empty) && symbols_bound_by(node).empty()) {
    Views results;
    for (const ir::Type& type : node.types()) {
      results.push_back(repeated(at.graph.literal(traits(type.dtype).zero), type.shape));
    }
    return results;
  }
  if (ir::fixed_compute_type(node.op())) {
    return {at.instead(
        [&](const Values& x, ir::Effects&) { return ir::with_explicit_casts(node.op(), x); })};
  }
  return std::visit([&](const auto& op) { return Views{write(op, at)}; }, node.op());
}

}  // namespace

Views Writer::write(const ir::Function& f, const Views& arguments) {
  const rewrite::Uses uses(f);
  const std::string outer_label = graph.label;
  std::unordered_map<ir::Value, View> views;
  for (std::size_t i = 0; i < arguments.size(); ++i) views.emplace(f.parameters()[i], arguments[i]);
  for (const ir::NodePtr& node : f.nodes()) {
    if (views.contains({node})) continue;
    graph.label = node->origin().label.empty() ? outer_label : node->origin().label;
    const ir::OriginScope scope(node->origin());
    int index = 0;
    for (View& result : write_node({node, *node, *this, graph, extents, uses, views})) {
      views.emplace(ir::Value{node, index++}, std::move(result));
    }
  }
  graph.label = outer_label;
  for (const ir::Check& check : f.effects().checks) extents.require(check);
  Views results;
  for (const ir::Value& result : f.results()) results.push_back(views.at(result));
  return results;
}

Views Site::operands() const {
  Views all;
  for (const ir::Value& x : node.operands()) all.push_back(view(x));
  return all;
}

View Site::instead(const Formula& formula) const {
  Values parameters;
  for (const ir::Value& x : node.operands()) parameters.push_back(ir::parameter("", x.type()));
  ir::Effects effects;
  const ir::Value result = ir::reshape(formula(parameters, effects), shape());
  return writer.write({parameters, {result}, effects}, operands()).front();
}

}  // namespace plait::onnx::writer
