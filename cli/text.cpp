#include "text.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <bit>
#include <cstdio>
#include <optional>
#include <utility>

namespace plait::cli {
namespace {

/// The first character of `text`, and its length in bytes; nothing, if that is not UTF-8.
std::optional<std::pair<std::uint32_t, std::size_t>> first_character(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text.front());
  const auto length = static_cast<std::size_t>(std::countl_one(lead));
  if (length == 0) return std::pair(lead, 1);
  if (length == 1 || length > 4 || length > text.size()) return std::nullopt;
  std::uint32_t code = lead & (0x7FU >> length);
  for (const unsigned char byte : text.substr(1, length - 1)) {
    if (std::countl_one(byte) != 1) return std::nullopt;
    code = code << 6 | (byte & 0x3FU);
  }
  const std::uint32_t least = length == 2 ? 0x80 : 1U << (5 * length - 4);
  const bool is_surrogate = code >= 0xD800 && code <= 0xDFFF;
  if (code < least || code > 0x10FFFF || is_surrogate) return std::nullopt;
  return std::pair(code, length);
}

/// Controls, line separators, and what changes the direction of text.
bool steers(std::uint32_t code) {
  return code < 0x20 || (code >= 0x7F && code < 0xA0) || (code >= 0x2028 && code <= 0x202E) ||
         (code >= 0x2066 && code <= 0x2069);
}

}  // namespace

std::string printable(std::string_view text, std::string_view kept) {
  std::string shown;
  while (!text.empty()) {
    const auto character = first_character(text);
    if (!character) {
      shown += "\uFFFD";
    } else if (steers(character->first) && kept.find(text.front()) == std::string_view::npos) {
      shown += fmt::format("\\u{:04x}", character->first);
    } else {
      shown += text.substr(0, character->second);
    }
    text.remove_prefix(character ? character->second : 1);
  }
  return shown;
}

void print_text(std::string_view text) { std::fputs(printable(text, "\n\t").c_str(), stdout); }

void print_message(std::string_view message) {
  // Further lines are indented, so that none can pass for a message of its own.
  std::string text = "plait: ";
  for (const char c : printable(message, "\n")) text += c == '\n' ? "\n  " : std::string(1, c);
  std::fflush(stdout);  // Keeps the order, where both streams go to one file.
  std::fputs((text + '\n').c_str(), stderr);
}

std::string type_text(const Array& array) {
  return fmt::format("{}[{}]", to_string(array.dtype()), fmt::join(array.shape(), ", "));
}

std::string type_text(const Port& port) {
  std::vector<std::string_view> extents;
  extents.reserve(port.shape.size());
  for (const Extent& extent : port.shape) extents.emplace_back(extent.text);
  return printable(fmt::format("{}[{}]", to_string(port.dtype), fmt::join(extents, ", ")));
}

std::string with_separators(std::int64_t number) {
  if (number < 1000) return std::to_string(number);
  return fmt::format("{},{:03}", with_separators(number / 1000), number % 1000);
}

}  // namespace plait::cli
