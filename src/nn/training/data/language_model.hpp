#pragma once

// What a language model needs beyond its tokens. With 0 for padding:
//
//     input_ids        5     6  7     0
//     attention_mask   1     1  1     0
//     position_ids     0     1  2     2
//     labels           6     7  -100  -100

#include <plait/model.hpp>

#include <optional>
#include <string>

namespace plait::training {

inline const std::string tokens_name = "input_ids";
inline const std::string mask_name = "attention_mask";

/// Whether the model has an input of tokens.
bool takes_tokens(const Model& model);
/// Whether it also has inputs for a past that may be empty, such as "past_key_values.0.key".
bool takes_past(const Model& model);
bool is_past(const Port& input);
/// For one example. A file may leave the size of a head open, which the output then tells.
std::vector<std::int64_t> shape_of_empty_past(const Model& model, const Port& past);

/// Many files take all padding to be at the end, as they only sum the mask, or have no input for
/// the positions. `arrays` are the given inputs and labels. They stay as they are if the leading
/// padding has a label that counts, or if one of them does not go along with the tokens.
void move_padding_to_the_end(NamedArrays& arrays, std::optional<Array>& mask);

/// Each position's next token, or `skipped_label` if either of the two is padding.
Array next_tokens(const Array& tokens, const std::optional<Array>& mask);

/// An empty past, a mask of ones, the positions, the last of those or token types of 0, if `input`
/// is for one of those. The array has a single row if that serves every example.
std::optional<Array> made_input(const Model& model, const Port& input, const Array& tokens,
                                const std::optional<Array>& mask);

}  // namespace plait::training
