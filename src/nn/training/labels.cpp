#include "nn/training/labels.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/error.hpp"
#include "base/scalar.hpp"
#include "base/text.hpp"
#include "driver/weights/weights.hpp"
#include "nn/training/examples.hpp"

namespace plait::training {
namespace {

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

/// `mismatch` starts the message of an error.
int find_class_axis(const ir::Value& output, const ir::Shape& labels, std::optional<int> given,
                    const std::string& mismatch) {
  const int rank = output.rank();
  if (given && (*given < -rank || *given >= rank)) {
    fail("the class axis is {}, but the output is {}, with axes 0 to {}", *given,
         to_string(output.type()), rank - 1);
  }
  // The first axis is that of the examples, unless a batch of one has lost it.
  const ir::AxisList possible =
      given ? ir::AxisList{(*given + rank) % rank} : ir::axis_range(std::min(rank - 1, 1), rank);
  const ir::AxisList fitting = fitting_axes(output.shape(), labels, possible);
  if (fitting.empty()) {
    fail("{}, so cross-entropy needs labels of shape {}", mismatch,
         join(possible, ", or ", [&](int axis) {
           return fmt::format("{} for classes on axis {}",
                              bracketed(without_axis(output.shape(), axis)), axis);
         }));
  }
  if (fitting.size() == 1) return fitting.front();
  const std::optional<int> normalized = final_softmax_axis(output);
  if (normalized && std::ranges::count(fitting, *normalized) > 0) return *normalized;
  fail("{}, so the axis of classes is ambiguous: choose one of {} with --class-axis", mismatch,
       bracketed(fitting));
}

Array as_classes(const std::string& name, const Array& labels, const ir::Expr& classes) {
  const std::int64_t limit = classes.constant().value_or(std::numeric_limits<std::int64_t>::max());
  const std::int64_t per_example = labels.size() / labels.shape().front();
  std::vector<std::int64_t> values(labels.size());
  for (std::int64_t position = 0; position < labels.size(); ++position) {
    const Scalar label = element(labels, position);
    const double value = label.to_double();
    const auto reject = [&](const std::string& fault) {
      fail("label {} of example {} in \"{}\" is {}", to_string(label), position / per_example, name,
           fault);
    };
    if (value != std::floor(value)) reject("not a whole number, but cross-entropy needs classes");
    if (value != skipped_label && (value < 0 || value >= static_cast<double>(limit))) {
      reject(fmt::format("out of range: the model has {} classes, and {} skips a position",
                         to_string(classes), skipped_label));
    }
    values[position] = label.to_integer();
  }
  if (std::ranges::count(values, skipped_label) == labels.size()) {
    fail("every label in \"{}\" is {}, which skips it, so there is nothing to learn", name,
         skipped_label);
  }
  return Array::from(values, labels.shape());
}

}  // namespace

Labels checked_labels(const Model& model, const std::vector<Array>& examples, std::int64_t count,
                      const TrainOptions& options, std::optional<int> earlier_axis) {
  const std::vector<ir::Value> inputs = input_parameters(model, examples, count);
  const ir::Value output = driver::apply(model, inputs, {}, inputs).results().front();
  const std::string subject = fmt::format("for a batch of {}, output \"{}\" is {}", count,
                                          model.outputs().front().name, to_string(output.type()));
  const bool has_classes = options.loss == TrainOptions::Loss::cross_entropy;
  if (!is_float(output.dtype()) || (output.rank() == 0 && (has_classes || count > 1))) {
    fail("{}, but a loss needs floats for each example", subject);
  }

  const Array& labels = examples.back();
  ir::Shape shape = ir::to_shape(labels.shape());
  shape.front() = count;
  const std::string mismatch =
      fmt::format("the labels \"{}\" are {}; but {}", options.label, type_text(labels), subject);
  if (!has_classes) {
    if (options.class_axis) fail("the class axis is {}, but mse has none", *options.class_axis);
    if (!may_be_equal(output.shape(), shape) &&
        !may_be_equal(without_ones(output.shape()), without_ones(shape))) {
      fail("{}, so mse needs labels of shape {}", mismatch, bracketed(output.shape()));
    }
    return {{options.loss}, labels};
  }

  const int axis = find_class_axis(
      output, shape, options.class_axis ? options.class_axis : earlier_axis, mismatch);
  const Array classes = as_classes(options.label, labels, output.shape()[axis]);
  const bool skips = count_unskipped(classes, 0, classes.size()) < classes.size();
  return {{options.loss, axis - output.rank(), skips}, classes};
}

}  // namespace plait::training
