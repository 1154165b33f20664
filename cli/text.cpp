#include "text.hpp"

#include <fmt/format.h>

#include <cstdio>

namespace plait::cli {

void print_message(std::string_view message) {
  std::fflush(stdout);  // Keeps the order, where both streams go to one file.
  std::fputs(fmt::format("plait: {}\n", message).c_str(), stderr);
}

std::string type_text(const Array& array) {
  return fmt::format("{}[{}]", to_string(array.dtype()), fmt::join(array.shape(), ", "));
}

std::string type_text(const Port& port) {
  std::vector<std::string_view> extents;
  extents.reserve(port.shape.size());
  for (const Extent& extent : port.shape) extents.emplace_back(extent.text);
  return fmt::format("{}[{}]", to_string(port.dtype), fmt::join(extents, ", "));
}

std::string with_separators(std::int64_t number) {
  if (number < 1000) return std::to_string(number);
  return fmt::format("{},{:03}", with_separators(number / 1000), number % 1000);
}

}  // namespace plait::cli
