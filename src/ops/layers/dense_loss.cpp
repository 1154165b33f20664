#include "ops/layers/dense_loss.hpp"

#include "ops/formula.hpp"
#include "ops/layers/activation.hpp"
#include "ops/layers/normalization.hpp"

namespace plait::ops {

Value dense_cross_entropy(const Value& logits, const Value& probabilities, int axis) {
  const Value logs = select(equal(probabilities, 0), like(logits, 0), log_softmax(logits, {axis}));
  return -reduce(BinaryOp::add, probabilities * logs, {axis});
}

Value binary_cross_entropy(const Value& logits, const Value& probabilities) {
  return probabilities * softplus(-logits) + (1 - probabilities) * softplus(logits);
}

}  // namespace plait::ops
