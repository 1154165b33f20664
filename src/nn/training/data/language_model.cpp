#include "nn/training/data/language_model.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/text.hpp"
#include "nn/training/data/arrays.hpp"
#include "nn/training/loss.hpp"

namespace plait::training {
namespace {

constexpr std::string_view types_name = "token_type_ids";

/// The output in which the model gives `past` back, if there is one.
const Port* present_for(const Model& model, const Port& past) {
  for (const std::string_view prefix : {"past_key_values", "past"}) {
    if (!past.name.starts_with(prefix)) continue;
    const std::string name = "present" + past.name.substr(prefix.size());
    const auto found = std::ranges::find(model.outputs(), name, &Port::name);
    if (found != model.outputs().end() && found->shape.size() == past.shape.size()) return &*found;
  }
  return nullptr;
}

/// The mask of an example: 0 for padding.
std::vector<double> mask_of(const Array& tokens, const std::optional<Array>& mask,
                            std::int64_t example) {
  const std::int64_t length = tokens.shape().back();
  if (!mask) return std::vector<double>(length, 1);
  if (mask->shape() != tokens.shape()) {
    fail("\"{}\" is {}, but must have the shape of \"{}\", which is {}", mask_name,
         type_text(*mask), tokens_name, type_text(tokens));
  }
  return numbers_of(*mask, example * length, length);
}

/// Padding takes no position, so a text has the same loss however it is padded.
Array positions_of(const Array& tokens, const std::optional<Array>& mask) {
  const std::int64_t count = mask ? tokens.shape().front() : 1;
  Array positions = Array::allocate(DType::i64, {count, tokens.shape().back()});
  auto* position = static_cast<std::int64_t*>(positions.data());
  for (std::int64_t example = 0; example < count; ++example) {
    std::int64_t seen = 0;
    for (const double is_token : mask_of(tokens, mask, example)) {
      if (is_token != 0) ++seen;
      *position++ = std::max<std::int64_t>(seen - 1, 0);
    }
  }
  return positions;
}

/// The positions before each example's first token.
std::vector<std::int64_t> leading_padding(const Array& tokens, const Array& mask) {
  std::vector<std::int64_t> counts;
  counts.reserve(tokens.shape().front());
  for (std::int64_t example = 0; example < tokens.shape().front(); ++example) {
    const std::vector<double> is_token = mask_of(tokens, mask, example);
    counts.push_back(std::ranges::find_if(is_token, [](double x) { return x != 0; }) -
                     is_token.begin());
  }
  return counts;
}

bool skips_padding(const Array& labels, const std::vector<std::int64_t>& padding) {
  for (std::int64_t example = 0; example < std::ssize(padding); ++example) {
    const auto leading = numbers_of(labels, example * labels.shape().back(), padding[example]);
    if (std::ranges::count(leading, skipped_label) < padding[example]) return false;
  }
  return true;
}

/// Each row with so many of its first elements moved to its end.
Array rotated(const Array& array, const std::vector<std::int64_t>& counts) {
  Array result = array.copy();
  const std::size_t row_bytes = array.bytes() / counts.size();
  auto* row = static_cast<std::byte*>(result.data());
  for (const std::int64_t count : counts) {
    std::rotate(row, row + count * byte_size(array.dtype()), row + row_bytes);
    row += row_bytes;
  }
  return result;
}

}  // namespace

bool takes_tokens(const Model& model) {
  return std::ranges::any_of(model.inputs(), [](const Port& input) {
    return input.name == tokens_name && input.shape.size() == 2 && is_integer(input.dtype);
  });
}

bool takes_past(const Model& model) {
  return takes_tokens(model) && std::ranges::any_of(model.inputs(), [&](const Port& input) {
           return is_past(input) && std::ranges::count(shape_of_empty_past(model, input), 0) > 0;
         });
}

bool is_past(const Port& input) { return input.name.starts_with("past") && input.shape.size() > 2; }

std::vector<std::int64_t> shape_of_empty_past(const Model& model, const Port& past) {
  const Port* const present = present_for(model, past);
  std::vector<std::int64_t> shape = {past.shape.front().size.value_or(1)};
  for (std::size_t axis = 1; axis < past.shape.size(); ++axis) {
    const std::int64_t given_back = present != nullptr ? present->shape[axis].size.value_or(0) : 0;
    shape.push_back(past.shape[axis].size.value_or(given_back));
  }
  return shape;
}

void move_padding_to_the_end(NamedArrays& arrays, std::optional<Array>& mask) {
  const Array tokens =
      std::ranges::find(arrays, tokens_name, &NamedArrays::value_type::first)->second;
  if (!mask || mask->shape() != tokens.shape()) return;
  const std::vector<std::int64_t> padding = leading_padding(tokens, *mask);
  if (std::ranges::count(padding, 0) == std::ssize(padding)) return;
  for (const auto& [name, array] : arrays) {
    if (array.shape() != tokens.shape()) return;
    const bool is_known =
        name == tokens_name || name == mask_name || name == "position_ids" || name == types_name;
    if (!is_known && !skips_padding(array, padding)) return;
  }
  for (auto& [name, array] : arrays) array = rotated(array, padding);
  mask = rotated(*mask, padding);
}

Array next_tokens(const Array& tokens, const std::optional<Array>& mask) {
  const std::int64_t length = tokens.shape().back();
  Array labels = converted(tokens, DType::i64);
  for (std::int64_t example = 0; example < tokens.shape().front(); ++example) {
    const std::vector<double> is_token = mask_of(tokens, mask, example);
    auto* const row = static_cast<std::int64_t*>(labels.data()) + example * length;
    for (std::int64_t i = 0; i < length; ++i) {
      const bool counts = i + 1 < length && is_token[i] != 0 && is_token[i + 1] != 0;
      row[i] = counts ? row[i + 1] : skipped_label;
    }
  }
  return labels;
}

std::optional<Array> made_input(const Model& model, const Port& input, const Array& tokens,
                                const std::optional<Array>& mask) {
  if (is_past(input) && takes_past(model)) {
    std::vector<std::int64_t> shape = shape_of_empty_past(model, input);
    shape.front() = 1;
    return zeros(input.dtype, shape);
  }
  const std::int64_t length = tokens.shape().back();
  if (input.name == "seqlens_k" && !input.shape.empty()) {
    // Attention is causal, so the padding at the end may count.
    const std::vector<std::int64_t> shape(input.shape.size(), 1);
    return converted(Array::from<std::int64_t>({length - 1}, shape), input.dtype);
  }
  if (input.shape.size() != 2) return std::nullopt;
  if (input.name == types_name) return zeros(input.dtype, {1, length});
  if (input.name == "position_ids") return converted(positions_of(tokens, mask), input.dtype);
  if (input.name != mask_name) return std::nullopt;
  return converted(Array::from(mask_of(tokens, mask, 0), {1, length}), input.dtype);
}

}  // namespace plait::training
