#include "nn/training/loss.hpp"

#include <array>

#include "base/scalar.hpp"
#include "ir/build.hpp"
#include "nn/training/logits.hpp"
#include "ops/layers/dense_loss.hpp"
#include "ops/layers/loss.hpp"
#include "ops/math/reduction.hpp"

namespace plait::training {
namespace {

using ir::Value;
using Loss = TrainOptions::Loss;

Value mean_of_all(const Value& x) { return mean(x, ir::axis_range(0, x.rank())); }

Value count_of(const Value& holds) {
  return reduce(BinaryOp::add, cast(holds, DType::i64), ir::axis_range(0, holds.rank()));
}

Value is_counted(const Value& labels) {
  return compare(CompareOp::not_equal, labels, like(labels, skipped_label));
}

/// What the loss compares: the output or its logits, widened, and the labels in a shape that fits.
std::pair<Value, Value> operands_of_loss(const Value& output, const Value& labels,
                                         const Objective& objective) {
  const int axis = output.rank() + objective.class_axis;
  std::optional<Logits> found;
  if (objective.loss != Loss::mse) {
    found =
        before_final(objective.loss == Loss::cross_entropy ? Link::softmax : Link::sigmoid, output);
  }
  // A softmax along another axis than the classes' is a part of the model like any other.
  const Value& logits = found && found->axis.value_or(axis) == axis ? found->value : output;
  const Value x = cast(logits, widened(logits.dtype()));
  if (is_float(labels.dtype())) return {x, cast(reshape(labels, x.shape()), x.dtype())};
  return {x, reshape(labels, ir::pick(x.shape(), ir::other_axes(x.rank(), {axis})))};
}

/// The loss at each position.
Value losses_of(const Value& x, const Value& labels, Loss loss, int axis) {
  if (loss == Loss::mse) {
    const Value error = x - labels;
    return error * error;
  }
  if (loss == Loss::binary_cross_entropy) return ops::binary_cross_entropy(x, labels);
  return is_float(labels.dtype()) ? ops::dense_cross_entropy(x, labels, axis)
                                  : ops::sparse_cross_entropy(x, labels, axis);
}

}  // namespace

std::string_view name_of(Loss loss) {
  constexpr std::array names = {"cross-entropy", "mse", "binary-cross-entropy"};
  return names.at(static_cast<std::size_t>(loss));
}

Value mean_loss(const Value& output, const Value& labels, const Objective& objective) {
  const auto [x, y] = operands_of_loss(output, labels, objective);
  const int axis = x.rank() + objective.class_axis;
  if (!objective.skips) return mean_of_all(losses_of(x, y, objective.loss, axis));

  const Value counts = is_counted(y);
  // The logits of padding may be anything, and 0 times NaN would reach the gradients.
  const Value kept =
      select(y.rank() < x.rank() ? unsqueeze(counts, {axis}) : counts, x, like(x, 0));
  const Value losses = losses_of(kept, select(counts, y, like(y, 0)), objective.loss, axis);
  return mean_of_all(select(counts, losses, like(x, 0)));
}

Score score_of(const Value& output, const Value& labels, const Objective& objective) {
  const auto [x, y] = operands_of_loss(output, labels, objective);
  if (objective.loss == Loss::binary_cross_entropy) {
    const Value agrees = compare(CompareOp::equal, compare(CompareOp::greater, x, like(x, 0)),
                                 compare(CompareOp::greater, y, like(y, 0.5)));
    return {count_of(binary(BinaryOp::bit_and, agrees, is_counted(y))), count_of(is_counted(y))};
  }
  const int axis = x.rank() + objective.class_axis;
  const auto likeliest = [&](const Value& scores) {
    return cast(ops::argmax(scores, axis), DType::i64);
  };
  const Value classes = is_float(y.dtype()) ? likeliest(y) : y;
  return {count_of(compare(CompareOp::equal, likeliest(x), classes)),
          count_of(is_counted(classes))};
}

}  // namespace plait::training
