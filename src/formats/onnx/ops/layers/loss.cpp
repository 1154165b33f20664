// Losses over classes, which lie along axis 1. A target that is no class is a run-time error.

#include "formats/onnx/ops/math/formula.hpp"
#include "formats/onnx/ops/table.hpp"
#include "ops/composites.hpp"

namespace plait::onnx {
namespace {

Value class_scores(Call& call) {
  const Value& scores = call.float_input(0);
  require_rank(scores, 2);
  return widen(scores);
}

Value loss_of(Call& call, const Value& log_probabilities) {
  const Value& stated = call.input(1);
  if (!is_integer(stated.dtype())) {
    fail("the targets must be integers, not {}", to_string(stated.type()));
  }
  require_rank(stated, log_probabilities.rank() - 1, log_probabilities.rank() - 1);
  const Value targets = cast(stated, DType::i64);
  const Value is_ignored = call.has("ignore_index")
                               ? equal(targets, ir::from_extent(call.integer("ignore_index")))
                               : ir::full(targets.shape(), traits(DType::boolean).zero);
  const Value classes =
      checked_targets(log_probabilities, select(is_ignored, like(targets, 0), targets), 1);
  const auto of_targets = [&](const Value& x) {
    const Value chosen = ir::make(ir::Gather{1}, {x, classes});
    return select(is_ignored, like(x, 0), reshape(chosen, targets.shape()));
  };

  Value class_weights = like(log_probabilities, 1);
  if (const auto given = call.optional_input(2)) {
    require_rank(*given, 1, 1);
    class_weights = along(widen(*given), 1, log_probabilities.rank());
  }
  const Value weights = of_targets(broadcast_to(class_weights, log_probabilities.shape()));
  Value losses = of_targets(-log_probabilities) * weights;

  const std::string_view reduction = call.choice("reduction", {"mean", "sum", "none"});
  const AxisList all = ir::axis_range(0, losses.rank());
  if (reduction != "none") losses = reduce(BinaryOp::add, losses, all);
  if (reduction == "mean") losses = losses / reduce(BinaryOp::add, weights, all);
  return cast(losses, call.input(0).dtype());
}

Values softmax_cross_entropy(Call& call) {
  const Value log_probabilities = log_softmax(class_scores(call), {1});
  return {loss_of(call, log_probabilities), cast(log_probabilities, call.input(0).dtype())};
}

}  // namespace

OpRows loss_ops() {
  return {
      {"NegativeLogLikelihoodLoss", [](Call& call) { return loss_of(call, class_scores(call)); }},
      {"SoftmaxCrossEntropyLoss", softmax_cross_entropy},
  };
}

}  // namespace plait::onnx
