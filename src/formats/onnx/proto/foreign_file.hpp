#pragma once

#include <optional>
#include <string_view>

namespace plait::onnx {

/// What a file that failed to parse is, if it is of a kind that gets mistaken for a model. The text
/// completes "it is ...".
std::optional<std::string_view> describe_foreign_file(std::string_view bytes);

}  // namespace plait::onnx
