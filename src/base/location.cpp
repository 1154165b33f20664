#include "base/location.hpp"

#include <fmt/format.h>

#include <string_view>

namespace plait {

std::string message_prefix(const Origin& origin) {
  std::string prefix;
  if (origin.location.file != nullptr) {
    const std::string_view path = origin.location.file;
    prefix = fmt::format("{}:{}: ", path.substr(path.rfind('/') + 1), origin.location.line);
  }
  if (!origin.label.empty()) prefix += fmt::format("node \"{}\": ", origin.label);
  return prefix;
}

}  // namespace plait
