#pragma once

#include <plait/array.hpp>

#include <string>
#include <string_view>

namespace plait {

/// The texts that `describe` gives for `items`, with `separator` between them.
template <class Range, class Describe>
std::string join(const Range& items, std::string_view separator, Describe describe) {
  std::string text;
  bool first = true;
  for (const auto& item : items) {
    if (!first) text += separator;
    text += describe(item);
    first = false;
  }
  return text;
}

/// "[a, b, c]", for items that have a `to_string`.
template <class Range>
std::string bracketed(const Range& items) {
  using std::to_string;
  return "[" + join(items, ", ", [](const auto& item) { return to_string(item); }) + "]";
}

/// "f32[2, 3]".
inline std::string type_text(const Array& array) {
  return std::string(to_string(array.dtype())) + bracketed(array.shape());
}

}  // namespace plait
