#include "nn/training/data/examples.hpp"

#include <plait/npy.hpp>

#include <algorithm>
#include <ranges>

#include "base/error.hpp"
#include "base/scalar.hpp"
#include "base/text.hpp"
#include "driver/model.hpp"
#include "nn/training/data/arrays.hpp"
#include "nn/training/data/language_model.hpp"
#include "nn/training/data/model_inputs.hpp"

namespace plait::training {
namespace {

std::optional<Array> find_array(const NamedArrays& data, const std::string& name) {
  const auto found = std::ranges::find(data, name, &NamedArrays::value_type::first);
  return found == data.end() ? std::nullopt : std::optional(found->second);
}

[[noreturn]] void fail_to_find(const NamedArrays& data, const std::string& name,
                               std::string_view purpose) {
  fail("the data have no array \"{}\" for {}; they have [{}]", name, purpose,
       join(data, ", ", [](const auto& entry) { return entry.first; }));
}

bool has_array(const Examples& examples, const std::string& name) {
  if (const auto* arrays = std::get_if<NamedArrays>(&examples)) {
    return find_array(*arrays, name).has_value();
  }
  bool is_there = false;
  load_npz(std::get<std::filesystem::path>(examples), [&](const std::string& other) {
    is_there |= other == name;
    return false;
  });
  return is_there;
}

/// Tokenizers and exporters each have their own idea of the dtype of tokens and of masks. Other
/// integers do not become floats: pixels, for one, must be scaled first.
Array with_same_numbers(const Array& array, DType dtype, const std::string& name) {
  const bool has_floats = is_float(array.dtype()) || is_float(dtype);
  if (array.dtype() == dtype || (has_floats && name != mask_name)) return array;
  // The conversion goes through doubles.
  constexpr double largest_exact = 0x1p53 - 1;
  const double lowest = has_floats ? 0 : std::max(traits(dtype).lowest.to_double(), -largest_exact);
  const double highest =
      has_floats ? 1 : std::min(traits(dtype).highest.to_double(), largest_exact);
  const std::optional<std::int64_t> misfit = find_not_whole_within(array, lowest, highest);
  if (!misfit) return converted(array, dtype);
  fail("input \"{}\" takes {}, but the data have {}, whose element {} cannot be converted: {}",
       name, to_string(dtype), type_text(array), *misfit, to_string(element(array, *misfit)));
}

Array in_dtype(const Array& array, DType dtype, const std::string& name, Notes& notes) {
  Array result = with_same_numbers(from_numpy_default(array, dtype, name), dtype, name);
  if (result.dtype() != array.dtype()) {
    add_note(notes, fmt::format("converted \"{}\" from {} to {}", name, to_string(array.dtype()),
                                to_string(dtype)));
  }
  return result;
}

/// Whether the inputs that the data lack follow from the tokens. Those of another model, such as a
/// classifier, may hide padding that nothing else tells.
bool makes_inputs(const Intake& intake) { return intake.label.empty() || takes_past(intake.model); }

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

/// Those of the model's inputs and of the labels that `data` has, if they fit.
NamedArrays given_arrays(const NamedArrays& data, const Intake& intake, Notes& notes) {
  const Model& model = intake.model;
  NamedArrays given;
  for (const Port& input : model.inputs()) {
    const std::optional<Array> array = find_array(data, input.name);
    if (is_computed(model, input)) {
      if (array)
        add_note(notes,
                 fmt::format("the array \"{}\" is ignored, as that input follows from each batch",
                             input.name));
    } else if (array) {
      given.emplace_back(input.name, in_dtype(*array, input.dtype, input.name, notes));
    } else if (!makes_inputs(intake) || input.name == tokens_name) {
      fail_to_find(data, input.name, "the model's input");
    }
  }
  if (!intake.label.empty()) {
    // An autoencoder's labels are its input, which may have been converted.
    const std::optional<Array> labels = find_array(ir::joined(given, data), intake.label);
    if (!labels) fail_to_find(data, intake.label, "the labels");
    given.emplace_back(intake.label, *labels);
  }
  const std::int64_t count = count_examples(given);
  for (const Port& input : model.inputs()) {
    const std::optional<Array> array = find_array(given, input.name);
    if (!array) continue;
    // Without a graph, an input that has no extents may be one whose rank the file leaves open.
    if (!input.shape.empty() || model.state().graph) {
      require_free_batch(input, count, intake.batch, intake.shares);
    }
    require_fitting_input(input, *array);
  }
  return given;
}

/// For an input that `given` lacks. Nothing is made up beside a past of the user's.
std::optional<Array> made_for(const Port& input, const Model& model, const NamedArrays& given,
                              const std::optional<Array>& mask, Notes& notes) {
  const auto is_given_past = [&](const Port& other) {
    return is_past(other) && find_array(given, other.name);
  };
  const bool has_past = std::ranges::any_of(model.inputs(), is_given_past);
  if (is_computed(model, input)) {
    if (!has_past) return zeros(input.dtype, {1, 0});
    fail(
        "a model with the input \"{}\" trains only with an empty past; leave the past out of the "
        "data",
        input.name);
  }
  if (has_past) return std::nullopt;
  std::optional<Array> made = made_input(model, input, *find_array(given, tokens_name), mask);
  if (!made) return made;
  require_fitting_input(input, *made);
  if (input.name == mask_name) {
    add_note(notes, fmt::format("the data have no \"{}\", so no token is padding", mask_name));
  }
  return made;
}

}  // namespace

void add_note(Notes& notes, std::string note) {
  if (std::ranges::count(notes, note) == 0) notes.push_back(std::move(note));
}

Shapes shapes_of(const std::vector<Array>& arrays) {
  Shapes shapes(arrays.size());
  std::ranges::transform(arrays, shapes.begin(), &Array::shape);
  return shapes;
}

std::string label_of(const Model& model, const Examples& examples, const TrainOptions& options,
                     Notes& notes) {
  const std::string usual = TrainOptions().label;
  const bool is_cross_entropy = options.loss == TrainOptions::Loss::cross_entropy;
  const bool can_do_without = options.label == usual && takes_tokens(model) && is_cross_entropy;
  if (!options.label.empty() && (!can_do_without || has_array(examples, usual))) {
    return options.label;
  }
  if (!takes_tokens(model)) {
    fail(
        "name the array of labels with --label: only a language model needs none, and this model "
        "has no input \"{}\" of tokens",
        tokens_name);
  }
  if (!is_cross_entropy) {
    fail("name the array of labels with --label: only cross-entropy learns the next tokens");
  }
  add_note(notes,
           fmt::format("the labels are \"{}\", shifted by one{}", tokens_name,
                       has_array(examples, usual) ? "; the array \"labels\" is ignored" : ""));
  return "";
}

NamedArrays read_examples(const std::filesystem::path& path, const Intake& intake, Notes& notes) {
  const Model& model = intake.model;
  // The names of the others stay, for the message about one that is missing.
  NamedArrays unread;
  NamedArrays data = load_npz(path, [&](const std::string& name) {
    const bool is_used = name == intake.label || (name == mask_name && makes_inputs(intake)) ||
                         std::ranges::count(model.inputs(), name, &Port::name) > 0;
    if (!is_used) unread.emplace_back(name, Array());
    return is_used;
  });
  // Checkpoints have the fingerprint of an archive's targets in the output's dtype.
  if (intake.loss == TrainOptions::Loss::mse && !model.outputs().empty()) {
    for (auto& [name, array] : data) {
      if (name != intake.label || std::ranges::count(model.inputs(), name, &Port::name) > 0)
        continue;
      array = in_dtype(array, model.outputs().front().dtype, name, notes);
    }
  }
  return ir::joined(std::move(data), unread);
}

std::vector<Array> checked_examples(const NamedArrays& data, const Intake& intake, Notes& notes) {
  NamedArrays given = given_arrays(data, intake, notes);
  std::optional<Array> mask = find_array(data, mask_name);
  if (makes_inputs(intake)) move_padding_to_the_end(given, mask);
  std::vector<Array> examples;
  for (const Port& input : intake.model.inputs()) {
    std::optional<Array> array = find_array(given, input.name);
    if (!array) array = made_for(input, intake.model, given, mask, notes);
    if (!array) fail_to_find(data, input.name, "the model's input");
    examples.push_back(*array);
  }
  examples.push_back(intake.label.empty() ? next_tokens(*find_array(given, tokens_name), mask)
                                          : given.back().second);
  return examples;
}

}  // namespace plait::training
