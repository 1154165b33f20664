#include "nn/training/data/labels.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "base/error.hpp"
#include "base/scalar.hpp"
#include "base/text.hpp"
#include "driver/weights/weights.hpp"
#include "nn/training/data/arrays.hpp"
#include "nn/training/data/language_model.hpp"
#include "nn/training/data/model_inputs.hpp"
#include "nn/training/logits.hpp"

namespace plait::training {
namespace {

using Loss = TrainOptions::Loss;

/// Labels are checked as doubles, which hold the whole numbers up to this.
constexpr std::int64_t most_classes = std::int64_t{1} << 53;

/// Extents that depend on data are left for the run to check.
bool may_be_equal(const ir::Shape& a, const ir::Shape& b) {
  return std::ranges::equal(a, b, std::not_fn(sym::prove_different));
}

ir::Shape without_ones(ir::Shape shape) {
  std::erase(shape, ir::Expr(1));
  return shape;
}

ir::Shape without_axis(const ir::Shape& shape, int axis) {
  return ir::pick(shape, ir::other_axes(static_cast<int>(shape.size()), {axis}));
}

/// Those of `axes` that can be the classes for such labels. The closest fit wins: labels without
/// the axis, then labels with an extent of 1 there, then any that differ in extents of 1.
ir::AxisList fitting_axes(const ir::Shape& output, const ir::Shape& labels,
                          const ir::AxisList& axes) {
  ir::AxisList dropped;
  ir::AxisList kept;
  ir::AxisList loose;
  for (const int axis : axes) {
    ir::Shape with_one = output;
    with_one[axis] = 1;
    if (may_be_equal(without_axis(output, axis), labels)) dropped.push_back(axis);
    if (may_be_equal(with_one, labels)) kept.push_back(axis);
    if (may_be_equal(without_ones(with_one), without_ones(labels))) loose.push_back(axis);
  }
  return !dropped.empty() ? dropped : !kept.empty() ? kept : loose;
}

/// A part's labels, beside the model's first output for a batch of them.
struct Pairing {
  ir::Value output;
  const Array& labels;
  /// That of the labels of the batch.
  ir::Shape shape;
  /// The array that the labels come from.
  std::string name;
  /// The start of the message of an error.
  std::string mismatch;

  [[nodiscard]] bool has_shape_of_output() const {
    return may_be_equal(output.shape(), shape) ||
           may_be_equal(without_ones(output.shape()), without_ones(shape));
  }
};

/// The first axis is that of the examples, unless a batch of one has lost it.
ir::AxisList possible_axes(const ir::Value& output, std::optional<int> given) {
  const int rank = output.rank();
  if (!given) return ir::axis_range(std::min(rank - 1, 1), rank);
  if (*given < -rank || *given >= rank) {
    fail("the class axis is {}, but the output is {}, with axes 0 to {}", *given,
         to_string(output.type()), rank - 1);
  }
  return {(*given + rank) % rank};
}

struct AmbiguousAxis : Error {
  using Error::Error;
};

int choose_axis(const Pairing& pair, const ir::AxisList& fitting) {
  if (fitting.size() == 1) return fitting.front();
  const std::optional<Logits> logits = before_final(Link::softmax, pair.output);
  if (logits && logits->axis && std::ranges::count(fitting, *logits->axis) > 0)
    return *logits->axis;
  throw AmbiguousAxis(
      fmt::format("{}, so the axis of classes is ambiguous: choose one of {} with --class-axis",
                  pair.mismatch, bracketed(fitting)));
}

int axis_of_classes(const Pairing& pair, const ir::AxisList& possible) {
  const ir::Shape& output = pair.output.shape();
  const ir::AxisList fitting = fitting_axes(output, pair.shape, possible);
  if (!fitting.empty()) return choose_axis(pair, fitting);
  fail("{}, so cross-entropy needs labels of shape {}; or probabilities, as floats of shape {}{}",
       pair.mismatch,
       join(possible, ", or ",
            [&](int axis) {
              return fmt::format("{} for classes on axis {}", bracketed(without_axis(output, axis)),
                                 axis);
            }),
       bracketed(output),
       pair.shape.size() == output.size()
           ? "; for several tags per example, use --loss binary-cross-entropy"
           : "");
}

/// Whether the labels of the first example, which have the output's shape, sum to 1 along `axis`.
bool sums_to_one(const Pairing& pair, int axis) {
  const ir::Shape& shape = pair.output.shape();
  const std::optional<std::int64_t> classes = shape[axis].constant();
  const std::optional<std::int64_t> inner = product(ir::rest_of(shape, axis + 1)).constant();
  if (!classes || !inner) return false;
  const std::vector<double> first =
      numbers_of(pair.labels, 0, pair.labels.size() / pair.labels.shape().front());
  std::map<std::int64_t, double> sums;
  for (std::int64_t i = 0; i < std::ssize(first); ++i) {
    sums[i / (*classes * *inner) * *inner + i % *inner] += first[i];
  }
  // Wide enough for probabilities that were stored in bf16.
  return std::ranges::all_of(sums, [](const auto& sum) { return std::abs(sum.second - 1) < 0.01; });
}

/// Absent if the labels are not probabilities.
std::optional<int> axis_of_probabilities(const Pairing& pair, ir::AxisList possible) {
  std::erase_if(possible, [&](int axis) { return pair.output.shape()[axis] == 1; });
  if (!is_float(pair.labels.dtype()) || !pair.has_shape_of_output() || possible.empty()) {
    return std::nullopt;
  }
  if (possible.size() == 1) return possible.front();
  ir::AxisList normalized = possible;
  std::erase_if(normalized, [&](int axis) { return !sums_to_one(pair, axis); });
  return choose_axis(pair, normalized.empty() ? possible : normalized);
}

/// Gives how many labels are skipped. `fault` says what is wrong with a label, or gives null.
std::int64_t check_values(const Pairing& pair, const auto& fault) {
  const std::int64_t per_example = pair.labels.size() / pair.labels.shape().front();
  std::int64_t skipped = 0;
  for (std::int64_t example = 0; example < pair.labels.shape().front(); ++example) {
    std::int64_t position = example * per_example;
    for (const double value : numbers_of(pair.labels, position, per_example)) {
      if (const char* const text = fault(value)) {
        fail("label {} of example {} in \"{}\" is {}", to_string(element(pair.labels, position)),
             example, pair.name, text);
      }
      if (value == skipped_label) ++skipped;
      ++position;
    }
  }
  return skipped;
}

std::int64_t check_classes(const Pairing& pair, const ir::Expr& classes, bool are_tokens) {
  const auto limit = static_cast<double>(classes.constant().value_or(most_classes));
  const std::string beyond = fmt::format(
      "out of range: the model has {} class{}{}", to_string(classes), classes == 1 ? "" : "es",
      are_tokens     ? "; unless it is a language model, name the array of labels with --label"
      : classes == 1 ? "; for a single logit, use --loss binary-cross-entropy or mse"
                     : fmt::format(", and {} skips a position", skipped_label));
  return check_values(pair, [&](double value) -> const char* {
    if (value != std::floor(value)) {
      return "not a whole number, but cross-entropy needs classes; for regression, use --loss mse";
    }
    return value == skipped_label || (value >= 0 && value < limit) ? nullptr : beyond.c_str();
  });
}

std::int64_t check_probabilities(const Pairing& pair, bool may_skip) {
  return check_values(pair, [&](double value) -> const char* {
    if ((value >= 0 && value <= 1) || (may_skip && value == skipped_label)) return nullptr;
    return may_skip ? "not from 0 to 1, nor -100, which skips it" : "not a probability from 0 to 1";
  });
}

/// The objective for one part, and how many of its labels are skipped.
std::pair<Objective, std::int64_t> check_part(const Pairing& pair, const Intake& intake,
                                              std::optional<int> axis) {
  const ir::Value& output = pair.output;
  Objective objective = {.loss = intake.loss, .label_dtype = widened(output.dtype())};
  if (intake.loss != Loss::cross_entropy) {
    if (!pair.has_shape_of_output()) {
      fail("{}, so {} needs labels of shape {}", pair.mismatch, name_of(intake.loss),
           bracketed(output.shape()));
    }
    return {objective, intake.loss == Loss::mse ? 0 : check_probabilities(pair, true)};
  }
  const bool are_tokens = intake.label.empty();
  if (are_tokens && !may_be_equal(without_axis(output.shape(), output.rank() - 1), pair.shape)) {
    fail("{}, with no scores for each token: name the array of labels with --label", pair.mismatch);
  }
  const ir::AxisList possible = possible_axes(output, are_tokens ? axis.value_or(-1) : axis);
  if (const std::optional<int> found = axis_of_probabilities(pair, possible)) {
    objective.class_axis = *found - output.rank();
    return {objective, check_probabilities(pair, false)};
  }
  const int found = axis_of_classes(pair, possible);
  objective.class_axis = found - output.rank();
  objective.label_dtype = DType::i64;
  return {objective, check_classes(pair, output.shape()[found], are_tokens)};
}

Pairing pair_up(const Model& model, const ir::Value& output, const Array& labels,
                const Intake& intake) {
  const std::int64_t count = largest_share(labels.shape().front(), intake);
  const std::string subject = fmt::format("for a batch of {}, output \"{}\" is {}", count,
                                          model.outputs().front().name, to_string(output.type()));
  const bool has_classes = intake.loss == Loss::cross_entropy;
  if (!is_float(output.dtype()) || (output.rank() == 0 && (has_classes || count > 1))) {
    fail("{}, but a loss needs floats for each example", subject);
  }
  ir::Shape shape = ir::to_shape(labels.shape());
  shape.front() = count;
  const std::string& name = intake.label.empty() ? tokens_name : intake.label;
  return {output, labels, shape, name,
          fmt::format("the labels \"{}\" are {}; but {}", name, type_text(labels), subject)};
}

}  // namespace

Objective checked_labels(const Model& model, Dataset& data, std::optional<int> class_axis,
                         std::optional<int> earlier_axis) {
  const Intake& intake = data.intake();
  if (class_axis && intake.loss != Loss::cross_entropy) {
    fail("the class axis is {}, but {} has none", *class_axis, name_of(intake.loss));
  }
  std::optional<int> axis = class_axis ? class_axis : earlier_axis;
  std::map<Shapes, ir::Value> outputs;
  std::optional<Objective> all;
  std::int64_t counted = 0;
  const auto check = [&](const std::vector<Array>& arrays) {
    const Array& labels = arrays.back();
    const std::int64_t count = largest_share(labels.shape().front(), intake);
    Shapes shapes = shapes_of(arrays);
    for (std::vector<std::int64_t>& shape : shapes) shape.front() = count;
    if (!outputs.contains(shapes)) {
      const std::vector<ir::Value> inputs = input_parameters(model, shapes, count);
      const ir::Function f = driver::apply(model, inputs, {}, with_computed_inputs(model, inputs));
      outputs.emplace(shapes, f.results().front());
    }
    const ir::Value& output = outputs.at(shapes);
    const auto [own, skipped] = check_part(pair_up(model, output, labels, intake), intake, axis);
    if (!all) all = own;
    if (own.label_dtype != all->label_dtype) {
      fail("the labels are {}, unlike those before them",
           is_float(own.label_dtype) ? "probabilities" : "classes");
    }
    axis = own.class_axis;
    all->skips |= skipped > 0;
    counted += labels.size() - skipped;
  };
  // A length that equals the number of classes leaves their axis open, but another part may tell.
  bool was_open = false;
  data.check_each([&](const std::vector<Array>& arrays) {
    try {
      check(arrays);
    } catch (const AmbiguousAxis&) {
      was_open = true;
    }
  });
  if (was_open) data.check_each(check);
  if (counted > 0) return *all;
  if (intake.label.empty()) {
    fail("no token of \"{}\" has another after it, so there is nothing to learn", tokens_name);
  }
  fail("every label in \"{}\" is {}, which skips it, so there is nothing to learn", intake.label,
       skipped_label);
}

std::int64_t largest_share(std::int64_t count, const Intake& intake) {
  return (std::min(count, intake.batch) - 1) / intake.shares + 1;
}

}  // namespace plait::training
