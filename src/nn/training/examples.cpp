#include "nn/training/examples.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/scalar.hpp"
#include "base/text.hpp"
#include "driver/model.hpp"
#include "ir/arguments.hpp"

namespace plait::training {
namespace {

const NamedArrays::value_type& find_array(const NamedArrays& data, const std::string& name,
                                          std::string_view purpose) {
  const auto found = std::ranges::find(data, name, &NamedArrays::value_type::first);
  if (found == data.end()) {
    fail("the data have no array \"{}\" for {}; they have [{}]", name, purpose,
         join(data, ", ", [](const auto& entry) { return entry.first; }));
  }
  return *found;
}

std::int64_t count_examples(const NamedArrays& arrays) {
  const auto& [first_name, first] = arrays.front();
  for (const auto& [name, array] : arrays) {
    if (array.shape().empty()) fail("array \"{}\" is a scalar, with no axis of examples", name);
    if (array.shape().front() != first.shape().front()) {
      fail("array \"{}\" has {} examples, but \"{}\" has {}", name, array.shape().front(),
           first_name, first.shape().front());
    }
  }
  if (first.shape().front() == 0) fail("the data have no examples");
  return first.shape().front();
}

void require_free_batch(const Port& input, std::int64_t count, std::int64_t batch, int shares) {
  if (input.shape.empty()) fail("input \"{}\" is a scalar, with no axis of examples", input.name);
  const std::optional<std::int64_t> fixed = input.shape.front().size;
  const std::int64_t total = fixed.value_or(0) * shares;
  if (!fixed || (std::min(batch, count) == total && count % total == 0)) return;
  fail(
      "input \"{}\" has a fixed batch size of {}{}, but there are {} examples in batches of {}: "
      "export the model with a dynamic first axis, or use batches of {} that divide the data",
      input.name, *fixed, shares > 1 ? fmt::format(" on each of {} ranks", shares) : "", count,
      batch, total);
}

/// The type of the first output for a batch of `size`.
ir::Type output_type(const Model& model, const NamedArrays& arrays, std::int64_t size) {
  std::vector<Array> batch;
  for (std::size_t i = 0; i < model.inputs().size(); ++i) {
    const Array& array = arrays[i].second;
    std::vector<std::int64_t> shape = array.shape();
    shape.front() = size;
    batch.push_back(Array::view(array.dtype(), shape, array.data()));
  }
  const ir::Function& function = model.state().function();
  sym::Substitution sizes;
  for (const auto& [symbol, value] : ir::bind_arguments(function.parameters(), batch)) {
    sizes.emplace(symbol, value);
  }
  ir::Type type = function.results().front().type();
  for (sym::Expr& extent : type.shape) extent = substitute(extent, sizes);
  return type;
}

/// Extents that depend on data are left for the run to check.
bool fits(const Array& labels, const ir::Shape& wanted, std::int64_t size) {
  std::vector<std::int64_t> shape = labels.shape();
  shape.front() = size;
  return std::ranges::equal(shape, wanted, [](std::int64_t extent, const sym::Expr& expected) {
    return expected.constant().value_or(extent) == extent;
  });
}

void require_classes(const std::string& name, const Array& labels, const sym::Expr& classes) {
  if (!is_integer(labels.dtype())) {
    fail("the labels \"{}\" are {}, but cross-entropy needs integers", name, type_text(labels));
  }
  const std::int64_t limit = classes.constant().value_or(std::numeric_limits<std::int64_t>::max());
  const std::int64_t per_example = labels.size() / labels.shape().front();
  for (std::int64_t position = 0; position < labels.size(); ++position) {
    const Scalar label = element(labels, position);
    if (label.to_double() >= 0 && label.to_double() < static_cast<double>(limit)) continue;
    fail("label {} of example {} in \"{}\" is out of range: the model has {} classes",
         to_string(label), position / per_example, name, to_string(classes));
  }
}

void require_fitting_labels(const Model& model, const NamedArrays& arrays, std::int64_t size,
                            TrainOptions::Loss loss) {
  const auto& [name, labels] = arrays.back();
  const ir::Type output = output_type(model, arrays, size);
  const std::string subject = fmt::format("for a batch of {}, output \"{}\" is {}", size,
                                          model.outputs().front().name, to_string(output));
  if (!is_float(output.dtype) || output.rank() == 0) {
    fail("{}, but a loss needs floats for each example", subject);
  }
  const bool has_classes = loss == TrainOptions::Loss::cross_entropy;
  const ir::Shape wanted(output.shape.begin(), output.shape.end() - (has_classes ? 1 : 0));
  if (!fits(labels, wanted, size)) {
    fail("the labels \"{}\" are {}; but {}, so {} needs labels of shape {}", name,
         type_text(labels), subject, has_classes ? "cross-entropy" : "mse", bracketed(wanted));
  }
  if (has_classes) require_classes(name, labels, output.shape.back());
}

}  // namespace

std::vector<Array> checked_examples(const Model& model, const NamedArrays& data,
                                    const TrainOptions& options, int shares) {
  if (options.batch < 1) fail("the batch size is {}, but must be 1 or more", options.batch);
  NamedArrays arrays;
  for (const Port& input : model.inputs()) {
    arrays.push_back(find_array(data, input.name, "the model's input"));
  }
  arrays.push_back(find_array(data, options.label, "the labels"));

  const std::int64_t count = count_examples(arrays);
  for (const Port& input : model.inputs()) require_free_batch(input, count, options.batch, shares);
  require_fitting_labels(model, arrays, (std::min(count, options.batch) - 1) / shares + 1,
                         options.loss);

  std::vector<Array> examples;
  examples.reserve(arrays.size());
  for (const auto& [name, array] : arrays) examples.push_back(array);
  return examples;
}

}  // namespace plait::training
