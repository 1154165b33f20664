#include "nn/training/examples.hpp"

#include <algorithm>
#include <ranges>

#include "base/error.hpp"
#include "base/text.hpp"
#include "driver/model.hpp"
#include "driver/session/reimport.hpp"
#include "ir/build.hpp"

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

/// Extents that several inputs must share are left for the import to check.
void require_fitting_input(const Port& input, const Array& array) {
  const auto fits = [](const Extent& wanted, std::int64_t extent) {
    return wanted.size.value_or(extent) == extent;
  };
  const bool has_fitting_shape =
      input.shape.empty() || std::ranges::equal(input.shape | std::views::drop(1),
                                                array.shape() | std::views::drop(1), fits);
  if (array.dtype() == input.dtype && has_fitting_shape) return;
  fail("input \"{}\" takes {}[{}], but the data have {}", input.name, to_string(input.dtype),
       join(input.shape, ", ", std::mem_fn(&Extent::text)), type_text(array));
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
  for (std::size_t i = 0; i < model.inputs().size(); ++i) {
    const Port& input = model.inputs()[i];
    // Without a graph, an input that has no extents may be one whose rank the file leaves open.
    if (!input.shape.empty() || model.state().graph) {
      require_free_batch(input, count, options.batch, shares);
    }
    require_fitting_input(input, arrays[i].second);
  }

  std::vector<Array> examples;
  examples.reserve(arrays.size());
  for (const auto& [name, array] : arrays) examples.push_back(array);
  return examples;
}

std::vector<ir::Value> input_parameters(const Model& model, const std::vector<Array>& examples,
                                        const ir::Expr& count) {
  std::vector<ir::Value> parameters;
  for (const Port& input : model.inputs()) {
    const Array& array = examples[parameters.size()];
    ir::Type type = {array.dtype(), ir::to_shape(array.shape())};
    type.shape.front() = count;
    parameters.push_back(ir::parameter(input.name, type));
  }
  return parameters;
}

Model with_graph_for(const Model& model, const std::vector<Array>& examples, std::int64_t count) {
  const auto has_gradient = [](const Model& candidate) {
    return candidate.state().graph && !candidate.state().guards.has_uncounted_parts;
  };
  const auto imported_for = [&](const ir::Expr& batch) {
    return driver::reimport(model, input_parameters(model, examples, batch));
  };
  if (has_gradient(model)) return model;
  try {
    Model for_any_batch = imported_for(ir::Symbol::extent("batch"));
    if (has_gradient(for_any_batch)) return for_any_batch;
  } catch (const Error&) {
    return imported_for(count);
  }
  return imported_for(count);
}

}  // namespace plait::training
