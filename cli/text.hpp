#pragma once

#include <plait/array.hpp>
#include <plait/model.hpp>

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace plait::cli {

/// Writes an error or a note to standard error.
void print_message(std::string_view message);

/// "f32[2, 3]".
std::string type_text(const Array& array);
/// "f32[batch, 3]".
std::string type_text(const Port& port);

/// "11,689,512".
std::string with_separators(std::int64_t number);

}  // namespace plait::cli
