#include "nn/adapt/class_axis.hpp"

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "base/error.hpp"
#include "ir/build.hpp"
#include "ir/composite.hpp"

namespace plait::adapt {
namespace {

using ir::Value;

/// How many views and elementwise ops may lie between a broadcast and its reader.
constexpr int longest_broadcast = 32;

class ClassChanger {
 public:
  ClassChanger(const HeadChange& change, std::unordered_map<Value, Scores> start)
      : change_(change), changed_(std::move(start)) {}

  void visit(const ir::Function& f) {
    for (const ir::NodePtr& node : f.nodes()) {
      const Value first = {node, 0};
      const auto has_changed = [&](const Value& x) { return changed_.contains(x); };
      if (std::ranges::any_of(node->operands(), has_changed)) {
        node_ = node.get();
        if (has_changed(first)) refuse("applies the head to its own result");
        const ir::OriginScope scope(node->origin());
        int index = 0;
        for (const Scores& result : rebuilt(*node)) changed_.emplace(Value{node, index++}, result);
      }
      if (has_changed(first)) labelled.insert_or_assign(node->origin().label, changed_.at(first));
    }
    for (const Value& result : f.results()) {
      node_ = result.node.get();
      if (quantizers_.contains(result.node.get())) refuse("gives the scores as integers");
    }
  }

  [[nodiscard]] Scores now(const Value& x) const {
    const auto found = changed_.find(x);
    return found == changed_.end() ? Scores{x, std::nullopt} : found->second;
  }

  std::map<std::string, Scores> labelled;

 private:
  [[noreturn]] void refuse(std::string_view deed) const {
    const std::string& label = node_->origin().label;
    fail("{} {}",
         label.empty() ? fmt::format("a later {}", name_of(node_->op()))
                       : fmt::format("node \"{}\"", label),
         deed);
  }

  [[nodiscard]] ir::Shape resized(ir::Shape shape, int axis) const {
    shape[axis] = change_.classes;
    return shape;
  }

  std::vector<Scores> rebuilt(const ir::Node& node) {
    const std::vector<Value>& operands = node.operands();
    if (const std::optional<Scores> floats = without_quantization(node)) return {*floats};
    if (is_control_flow(node.op())) refuse("takes the scores into a branch or a loop");
    if (!symbols_bound_by(node).empty()) refuse("makes a shape of the scores");
    if (const auto* op = node.as<ir::Composite>()) return through_body(*op, operands);
    if (const auto* op = node.as<ir::Gather>()) return {gathered(*op, operands)};

    std::optional<int> axis;
    for (const Value& x : operands) axis = axis ? axis : now(x).axis;
    std::vector<Value> given;
    given.reserve(operands.size());
    for (const Value& x : operands) {
      given.push_back(axis && x.rank() > 0 ? with_classes(x, *axis) : now(x).value);
    }
    if (const std::optional<Value> count = count_of_a_mean(node)) {
      given[1] = broadcast_to(*count, given[1].shape());
    }
    ir::Op op = node.op();
    if (axis) axis = fit(op, operands.front().shape(), *axis);
    std::vector<Scores> results;
    for (const Value& y : results_of(make_node(op, given))) results.push_back({y, axis});
    return results;
  }

  std::optional<Scores> without_quantization(const ir::Node& node) {
    const Value& x = node.operands().front();
    const std::string_view name = name_of(node.op());
    if (name == "dequantize" && quantizers_.contains(x.node.get())) {
      return Scores{cast(now(x).value, node.types().front().dtype), now(x).axis};
    }
    const auto is_quantized = [&](const Value& any) {
      return quantizers_.contains(any.node.get());
    };
    if (std::ranges::any_of(node.operands(), is_quantized)) refuse("takes the scores as integers");
    if (!name.starts_with("quantize") || !changed_.contains(x)) return std::nullopt;
    quantizers_.insert(&node);
    return now(x);
  }

  /// Fits the attributes of `op` to an operand whose `axis` has the new classes, and gives that
  /// axis of the result.
  std::optional<int> fit(ir::Op& op, const ir::Shape& old_shape, int axis) {
    const ir::Expr old = change_.old_classes;
    if (is_elementwise(op) || std::holds_alternative<ir::Cumulate>(op)) return axis;
    if (const auto* order = std::get_if<ir::Permute>(&op)) {
      return ir::inverse_permutation(order->order)[axis];
    }
    if (auto* reshape = std::get_if<ir::Reshape>(&op)) {
      const std::optional<int> moved = axis_after_reshape(old_shape, axis, reshape->shape);
      if (!moved) refuse("reshapes them, so that the classes have no axis of their own");
      reshape->shape[*moved] = change_.classes;
      return moved;
    }
    if (const auto* reduction = std::get_if<ir::Reduce>(&op)) {
      if (std::ranges::count(reduction->axes, axis) == 0) {
        return axis - std::ranges::count_if(reduction->axes, [&](int gone) { return gone < axis; });
      }
      if (reduction->kind == BinaryOp::add) sums_.insert(node_);
      return std::nullopt;
    }
    if (auto* sort = std::get_if<ir::Sort>(&op)) {
      if (sort->axis != axis) return axis;
      if (sort->count != old) return std::nullopt;
      sort->count = change_.classes;
      return axis;
    }
    bool treats_all_alike = false;
    if (auto* expand = std::get_if<ir::Expand>(&op)) {
      treats_all_alike = std::exchange(expand->shape[axis], change_.classes) == old;
    } else if (auto* slice = std::get_if<ir::Slice>(&op)) {
      treats_all_alike =
          std::exchange(slice->shape[axis], change_.classes) == old && slice->steps[axis] == 1;
    } else if (const auto* pad = std::get_if<ir::Pad>(&op)) {
      treats_all_alike = pad->before[axis] == 0 && pad->after[axis] == 0;
    } else if (const auto* concat = std::get_if<ir::Concat>(&op)) {
      treats_all_alike = concat->axis != axis;
    } else if (std::holds_alternative<ir::Pool>(op)) {
      treats_all_alike = axis + 1 == std::ssize(old_shape);
    }
    if (!treats_all_alike) refuse("picks, adds or mixes classes");
    return axis;
  }

  /// The new divisor, if `node` makes a mean of a sum over the classes.
  [[nodiscard]] std::optional<Value> count_of_a_mean(const ir::Node& node) const {
    const auto* op = node.as<ir::Binary>();
    if (op == nullptr || op->kind != BinaryOp::div) return std::nullopt;
    const Value& sum = node.operands()[0];
    const Value& bare = sum.as<ir::Reshape>() != nullptr ? sum.operand(0) : sum;
    const Value& count = node.operands()[1];
    if (!sums_.contains(bare.node.get()) || changed_.contains(count)) return std::nullopt;
    // A division that is a node of its own in the file may be by that number for another reason.
    if (bare.node->origin().label != node.origin().label) return std::nullopt;
    const std::optional<Scalar> known = uniform_value(count);
    if (known && known->to_integer() % change_.old_classes != 0) return std::nullopt;
    return count / like(count, static_cast<double>(change_.old_classes)) *
           like(count, static_cast<double>(change_.classes));
  }

  Scores gathered(const ir::Gather& op, const std::vector<Value>& operands) const {
    const Scores table = now(operands[0]);
    const Scores indices = now(operands[1]);
    const bool has_fixed_entries = table.axis == op.axis
                                       ? !changed_.contains(operands[1])
                                       : !changed_.contains(operands[0]) &&
                                             operands[0].shape()[op.axis] == change_.old_classes;
    if (has_fixed_entries) refuse("looks up classes by their numbers");
    const std::optional<int> axis = table.axis ? table.axis : indices.axis;
    if (!axis || axis == op.axis) return {ir::make(op, {table.value, indices.value}), indices.axis};
    return {ir::make(op, {with_classes(operands[0], *axis), with_classes(operands[1], *axis)}),
            axis};
  }

  std::vector<Scores> through_body(ir::Composite op, const std::vector<Value>& operands) const {
    if (op.jvp || op.vjp) refuse("has a derivative rule for the old number of classes");
    std::vector<Value> given;
    std::vector<Value> parameters;
    std::unordered_map<Value, Scores> start;
    for (const Value& old : op.body->parameters()) {
      const Scores operand = now(operands[given.size()]);
      const bool has_changed = changed_.contains(operands[given.size()]);
      given.push_back(operand.value);
      parameters.push_back(has_changed ? ir::parameter("", operand.value.type()) : old);
      if (has_changed) start.emplace(old, Scores{parameters.back(), operand.axis});
    }
    ClassChanger inner(change_, std::move(start));
    inner.visit(*op.body);
    const std::vector<Value> old_results = op.body->results();
    std::vector<Value> results;
    results.reserve(old_results.size());
    for (const Value& result : old_results) results.push_back(inner.now(result).value);
    op.body = std::make_shared<const ir::Function>(parameters, results);

    std::vector<Scores> all;
    for (const Value& y : results_of(make_node(op, given))) {
      all.push_back({y, inner.now(old_results[all.size()]).axis});
    }
    return all;
  }

  /// An operand that meets the scores, with the new classes along `axis`.
  [[nodiscard]] Value with_classes(const Value& x, int axis) const {
    if (const auto bias = change_.biases.find(x); bias != change_.biases.end()) {
      return broadcast_to(
          unsqueeze(cast(bias->second, x.dtype()), ir::other_axes(x.rank(), {axis})),
          resized(x.shape(), axis));
    }
    const Scores given = now(x);
    if (given.axis && given.axis != axis) refuse("mixes the classes with another axis");
    return given.axis ? given.value : stretched(given.value, axis, longest_broadcast);
  }

  /// The same for a value that is alike for all classes, or counts them.
  [[nodiscard]] Value stretched(const Value& x, int axis, int steps_left) const {
    if (axis < x.rank() && steps_left > 0) {
      const ir::Shape shape = resized(x.shape(), axis);
      const auto from = [&](int source_axis, std::size_t position = 0) {
        return stretched(x.operand(position), source_axis, steps_left - 1);
      };
      if (x.shape()[axis] == 1) return broadcast_to(x, shape);
      if (x.as<ir::Iota>() != nullptr) return ir::iota(change_.classes);
      if (x.as<ir::Expand>() != nullptr) {
        return broadcast_to(x.operand(0).shape()[axis] == 1 ? x.operand(0) : from(axis), shape);
      }
      if (const auto* op = x.as<ir::Permute>()) return permute(from(op->order[axis]), op->order);
      if (x.as<ir::Reshape>() != nullptr) {
        const std::optional<int> source = axis_after_reshape(x.shape(), axis, x.operand(0).shape());
        if (source) return reshape(from(*source), shape);
      } else if (is_elementwise(x.node->op())) {
        std::vector<Value> operands = x.node->operands();
        for (std::size_t i = 0; i < operands.size(); ++i) operands[i] = from(axis, i);
        return ir::make(x.node->op(), operands);
      }
    }
    refuse(fmt::format("combines its result with other values for those {} outputs",
                       change_.old_classes));
  }

  const HeadChange& change_;
  std::unordered_map<Value, Scores> changed_;
  /// The nodes whose integers are left as floats, and those that sum over the classes.
  std::unordered_set<const ir::Node*> quantizers_;
  std::unordered_set<const ir::Node*> sums_;
  const ir::Node* node_ = nullptr;
};

}  // namespace

std::optional<int> axis_after_reshape(const ir::Shape& from, int axis, const ir::Shape& to) {
  std::optional<int> found;
  for (int i = 0; i < std::ssize(to) && found != axis; ++i) {
    if (to[i] == from[axis] &&
        (product(ir::first_of(to, i)) == product(ir::first_of(from, axis)) ||
         product(ir::rest_of(to, i + 1)) == product(ir::rest_of(from, axis + 1)))) {
      found = i;
    }
  }
  return found;
}

ChangedClasses change_classes(const ir::Function& f, const HeadChange& change) {
  ClassChanger changer(change, change.results);
  changer.visit(f);
  std::vector<Value> results;
  std::vector<std::optional<int>> axes;
  for (const Value& result : f.results()) {
    results.push_back(changer.now(result).value);
    axes.push_back(changer.now(result).axis);
  }
  if (!axes.front()) fail("the model's first output has no axis for that layer's outputs");
  return {{f.parameters(), results, f.effects()}, axes, std::move(changer.labelled)};
}

}  // namespace plait::adapt
