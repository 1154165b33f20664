#include "nn/training/data/model_inputs.hpp"

#include <algorithm>
#include <array>

#include "base/error.hpp"
#include "driver/model.hpp"
#include "driver/session/reimport.hpp"
#include "ir/build.hpp"
#include "nn/training/data/language_model.hpp"

namespace plait::training {
namespace {

constexpr std::string_view positions_name = "cache_position";
constexpr std::string_view length_name = "total_sequence_length";
/// For these, 0 means no past, or the logits of all positions.
constexpr auto names_of_zeros = std::to_array<std::string_view>(
    {"use_cache_branch", "past_sequence_length", "num_logits_to_keep", "logits_to_keep"});

std::ptrdiff_t position_of_tokens(const Model& model) {
  return std::ranges::find(model.inputs(), tokens_name, &Port::name) - model.inputs().begin();
}

/// The axis of `input` that has the name of the tokens' first, or else its rank.
std::size_t axis_of_examples(const Model& model, const Port& input) {
  const Extent& batch = model.inputs()[position_of_tokens(model)].shape.front();
  if (batch.size) return input.shape.size();
  return std::ranges::find(input.shape, batch.text, &Extent::text) - input.shape.begin();
}

/// `tokens` is the shape of a batch of them.
ir::Value computed(const Model& model, const Port& input, const ir::Shape& tokens) {
  if (is_past(input)) {
    ir::Shape shape = ir::to_shape(shape_of_empty_past(model, input));
    shape[axis_of_examples(model, input)] = tokens.front();
    return ir::zeros({input.dtype, shape});
  }
  if (input.name == positions_name) return cast(ir::iota(tokens.back()), input.dtype);
  const ir::Shape shape(input.shape.size(), 1);
  if (input.name != length_name) return ir::zeros({input.dtype, shape});
  return reshape(cast(ir::from_extent(tokens.back()), input.dtype), shape);
}

}  // namespace

bool is_computed(const Model& model, const Port& input) {
  if (!takes_tokens(model)) return false;
  const std::size_t axis = axis_of_examples(model, input);
  const bool has_examples = axis < input.shape.size();
  // Keys and values may be stacked, as in [2, batch, heads, past, size].
  if (is_past(input)) return has_examples && axis > 0;
  const bool is_known = input.name == positions_name || input.name == length_name ||
                        std::ranges::count(names_of_zeros, input.name) > 0;
  return is_known && !has_examples && input.shape.size() < 2;
}

std::vector<ir::Value> input_parameters(const Model& model, const Shapes& shapes,
                                        const ir::Expr& count) {
  std::vector<ir::Value> parameters;
  for (const Port& input : model.inputs()) {
    ir::Type type = {input.dtype, ir::to_shape(shapes[parameters.size()])};
    type.shape.front() = count;
    parameters.push_back(ir::parameter(input.name, type));
  }
  return parameters;
}

std::vector<ir::Value> with_computed_inputs(const Model& model, std::vector<ir::Value> parameters) {
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    const Port& input = model.inputs()[i];
    if (!is_computed(model, input)) continue;
    const ir::OriginScope scope({input.name});
    parameters[i] = computed(model, input, parameters[position_of_tokens(model)].shape());
  }
  return parameters;
}

Model with_graph_for(const Model& model, const Shapes& shapes, std::int64_t count) {
  const auto has_gradient = [](const Model& candidate) {
    return candidate.state().graph && !candidate.state().guards.has_uncounted_parts;
  };
  const auto imported_for = [&](const ir::Expr& batch) {
    // This graph may be saved, so nothing is built into it.
    std::vector<ir::Value> inputs =
        with_computed_inputs(model, input_parameters(model, shapes, batch));
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      inputs[i] = ir::parameter(model.inputs()[i].name, inputs[i].type());
    }
    return driver::reimport(model, inputs);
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
