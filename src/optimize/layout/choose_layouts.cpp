#include "optimize/layout/choose_layouts.hpp"

#include <algorithm>
#include <span>
#include <unordered_set>

#include "base/overloaded.hpp"
#include "ir/build.hpp"
#include "optimize/layout/swap_reshape.hpp"
#include "optimize/layout/views.hpp"
#include "rewrite/rules.hpp"

// Each node is visited once, after its operands, and `op(permute(x))` becomes `permute(op'(x))`.
// So a permute travels to all of its users and on, until it meets its inverse or an op that keeps
// it, and the pass cannot go round in circles.

namespace plait::optimize {
namespace {

using namespace rewrite;
using ir::AxisList;
using ir::Value;

const AxisList& order_of(const Value& permute) { return permute.as<ir::Permute>()->order; }

const Value& before_permute(const Value& x) {
  return x.as<ir::Permute>() != nullptr ? x.operand(0) : x;
}

bool is_permuted_broadcast(const Value& x) { return before_permute(x).as<ir::Expand>() != nullptr; }

/// Whether `order` takes [batch, spatial..., channels] to [batch, channels, spatial...].
bool moves_channels_first(const AxisList& order) {
  const int rank = static_cast<int>(order.size());
  return rank >= 3 && order == ir::joined({0, rank - 1}, ir::axis_range(1, rank - 1));
}

/// Whether permuting `x` by `order` moves no more data than `x` alone does.
bool absorbs(const Value& x, const AxisList& order, const Facts& facts) {
  if (facts.is_constant(x) || is_permuted_broadcast(x)) return true;
  if (x.as<ir::Permute>() == nullptr) return moves_only_unit_axes(x.shape(), order);
  return moves_only_unit_axes(x.operand(0).shape(), ir::pick(order_of(x), order));
}

/// `x` permuted; a broadcast is permuted before it is expanded.
Value absorbed(const Value& x, const AxisList& order) {
  Value moved = permuted(x, order);
  if (moved.as<ir::Permute>() == nullptr || !is_permuted_broadcast(moved)) return moved;
  return ir::broadcast_to(permuted(moved.operand(0).operand(0), order_of(moved)), moved.shape());
}

/// The op that does to a tensor what `op` does to it once it is permuted by `order`.
ir::Op before_permuting(const ir::Op& op, const AxisList& order) {
  const AxisList inverse = ir::inverse_permutation(order);
  const auto moved = [&](const ir::Shape& per_axis) { return ir::pick(per_axis, inverse); };
  return std::visit(
      Overloaded{
          [&](const ir::Expand& expand) -> ir::Op { return ir::Expand{moved(expand.shape)}; },
          [&](const ir::Pad& pad) -> ir::Op {
            return ir::Pad{moved(pad.before), moved(pad.after)};
          },
          [&](const ir::Slice& slice) -> ir::Op {
            return ir::Slice{moved(slice.starts), moved(slice.steps), moved(slice.shape)};
          },
          [&](const ir::Concat& concat) -> ir::Op { return ir::Concat{order[concat.axis]}; },
          [&](const ir::Gather& gather) -> ir::Op { return ir::Gather{order[gather.axis]}; },
          [&](const auto& /*elementwise*/) { return op; },
      },
      op);
}

/// A contraction reads its batch and summed axes wherever they are. The rest keep their order in
/// the result, so a permute that reorders them has to stay.
bool absorb_into_axes(Value& x, AxisList& batch, AxisList& sum) {
  if (x.as<ir::Permute>() == nullptr) return false;
  const AxisList& order = order_of(x);
  const AxisList rest = ir::other_axes(x.rank(), ir::joined(batch, sum));
  if (!std::ranges::is_sorted(ir::pick(order, rest))) return false;
  batch = ir::pick(order, batch);
  sum = ir::pick(order, sum);
  x = Value(x.operand(0));
  return true;
}

Replacement sink_into_contract(const Match& match) {
  ir::Contract op = *match.root().as<ir::Contract>();
  std::vector<Value> operands = match.root().node->operands();
  const bool left = absorb_into_axes(operands[0], op.left_batch, op.left_sum);
  const bool right = absorb_into_axes(operands[1], op.right_batch, op.right_sum);
  if (!left && !right) return std::nullopt;
  return ir::make(std::move(op), std::move(operands));
}

/// A permute sinks where that adds no other. But one that takes an image out of the channels-last
/// layout sinks at any price, since the next convolution will want that layout back; otherwise one
/// stubborn operand would leave a whole residual path channels-first.
class Sinker {
 public:
  /// For ops whose result has the axes of their operands.
  Replacement through_axes(const Value& root, const Facts& facts) {
    std::vector<Value> operands = root.node->operands();
    const std::span tensors(operands.data(), root.as<ir::Pad>() != nullptr ? 1 : operands.size());
    const std::optional<Value> leader = leader_among(tensors, facts);
    if (!leader) return std::nullopt;

    const AxisList& order = order_of(*leader);
    const AxisList inverse = ir::inverse_permutation(order);
    const auto is_free = [&](const Value& x) { return absorbs(x, inverse, facts); };
    if (!leaves_channels_last(*leader) && !std::ranges::all_of(tensors, is_free)) {
      return std::nullopt;
    }
    for (Value& x : tensors) x = absorbed(x, inverse);
    return sunk(*leader, ir::make(before_permuting(root.node->op(), order), operands), order);
  }

  Value through_reduce(const ir::Reduce& op, const Value& permute) {
    const AxisList& order = order_of(permute);
    const AxisList summed = ir::pick(order, op.axes);
    AxisList kept = ir::pick(order, ir::other_axes(permute.rank(), op.axes));
    for (int& axis : kept) {
      axis -=
          static_cast<int>(std::ranges::count_if(summed, [&](int gone) { return gone < axis; }));
    }
    return sunk(permute, ir::reduce(op.kind, permute.operand(0), summed), kept);
  }

  Replacement through_reshape(const ir::Shape& target, const Value& permute) {
    Value x = permute.operand(0);
    const std::optional<SwappedReshape> swapped =
        swap_permute_and_reshape(x.shape(), order_of(permute), target);
    if (!swapped) return std::nullopt;
    if (!moves_only_unit_axes(x.shape(), swapped->before)) {
      // A shuffle of channels or pixels: some permute stays, but the image is channels-last again.
      if (!is_image(x) || !moves_channels_first(swapped->after)) return std::nullopt;
      x = ir::permute(x, swapped->before);
    }
    return sunk(permute, reshaped(x, swapped->shape), swapped->after);
  }

 private:
  [[nodiscard]] bool is_image(const Value& x) const {
    return x.as<ir::Conv>() != nullptr || x.as<ir::Pool>() != nullptr || images_.contains(x);
  }

  [[nodiscard]] bool leaves_channels_last(const Value& permute) const {
    return is_image(permute.operand(0)) && moves_channels_first(order_of(permute));
  }

  /// The operand whose permute is to sink. That of a constant costs nothing where it is.
  [[nodiscard]] std::optional<Value> leader_among(std::span<const Value> operands,
                                                  const Facts& facts) const {
    const auto priority = [&](const Value& x) {
      if (x.as<ir::Permute>() == nullptr || facts.is_constant(x)) return 0;
      if (leaves_channels_last(x)) return 3;
      return is_permuted_broadcast(x) ? 1 : 2;
    };
    const Value& best = *std::ranges::max_element(operands, {}, priority);
    if (priority(best) == 0) return std::nullopt;
    return best;
  }

  /// `result`, which was computed from the operand of `permute`, in the order that its users know.
  Value sunk(const Value& permute, const Value& result, const AxisList& order) {
    if (is_image(permute.operand(0))) images_.insert(result);
    return permuted(result, order);
  }

  /// The values that a permute has sunk through since a convolution or a pool.
  std::unordered_set<Value> images_;
};

std::vector<Rule> layout_rules(Sinker& sinker) {
  const Pattern permute = op<ir::Permute>();
  const auto through_axes = [&](const Match& match) {
    return sinker.through_axes(match.root(), match.facts());
  };
  const auto through_reshape = [&, permute](const Match& match) {
    return sinker.through_reshape(match.root().shape(), match[permute]);
  };
  return {
      {"cancel_permutes", op<ir::Permute>(permute),
       [=](const Match& match) { return permuted(match[permute], order_of(match.root())); }},
      {"sink_through_elementwise", elementwise(), through_axes},
      {"sink_through_expand", op<ir::Expand>(), through_axes},
      {"sink_through_pad", op<ir::Pad>(), through_axes},
      {"sink_through_slice", op<ir::Slice>(), through_axes},
      {"sink_through_concat", op<ir::Concat>(), through_axes},
      {"sink_through_gather", op<ir::Gather>(), through_axes},
      {"sink_through_reshape", op<ir::Reshape>(permute), through_reshape},
      {"sink_through_reshapes", op<ir::Reshape>(op<ir::Reshape>(permute)), through_reshape},
      {"sink_through_reduce", op<ir::Reduce>(permute),
       [&, permute](const Match& match) {
         return sinker.through_reduce(*match.root().as<ir::Reduce>(), match[permute]);
       }},
      {"sink_into_contract", op<ir::Contract>(), sink_into_contract},
  };
}

}  // namespace

ir::Function choose_layouts(const ir::Function& f, Control& control) {
  Sinker sinker;
  return apply_once(f, layout_rules(sinker), control);
}

}  // namespace plait::optimize
