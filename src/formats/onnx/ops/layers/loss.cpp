// Losses over classes, which lie along axis 1. A target that is no class is a run-time error.

#include "ops/layers/loss.hpp"

#include "formats/onnx/ops/arguments.hpp"
#include "formats/onnx/ops/table.hpp"
#include "ops/layers/normalization.hpp"

namespace plait::onnx {
namespace {

Value class_scores(Call& call) {
  const Value& scores = call.float_input(0);
  require_rank(scores, 2);
  return widen(scores);
}

Value loss_of(Call& call, const Value& log_probabilities) {
  using enum ops::LossReduction;
  ops::LikelihoodOptions options = {
      .class_weights = call.optional_input(2),
      .reduction = call.option<ops::LossReduction>("reduction",
                                                   {{"mean", mean}, {"sum", sum}, {"none", none}})};
  if (call.has("ignore_index")) options.ignored = call.integer("ignore_index");
  return cast(ops::negative_log_likelihood(log_probabilities, call.input(1), 1, options),
              call.input(0).dtype());
}

Values softmax_cross_entropy(Call& call) {
  const Value log_probabilities = ops::log_softmax(class_scores(call), {1});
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
