#pragma once

#include <fmt/format.h>
#include <plait/array.hpp>
#include <plait/model.hpp>

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace plait::cli {

/// `text` with each character that could steer a terminal spelled as JSON spells it, "\u001b",
/// unless it is among `kept`. Bytes that are not UTF-8 become U+FFFD.
std::string printable(std::string_view text, std::string_view kept = "");

/// Writes to standard output. Names within `text` need `printable` only to stay on their line.
void print_text(std::string_view text);

template <class... Args>
void print_out(fmt::format_string<Args...> format, Args&&... args) {
  print_text(fmt::format(format, std::forward<Args>(args)...));
}

/// Writes an error or a note to standard error.
void print_message(std::string_view message);

/// "f32[2, 3]".
std::string type_text(const Array& array);
/// "f32[batch, 3]".
std::string type_text(const Port& port);

/// "11,689,512".
std::string with_separators(std::int64_t number);

}  // namespace plait::cli
