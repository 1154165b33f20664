#pragma once

#include <strings.h>

#include <filesystem>
#include <string>
#include <string_view>

namespace plait {

/// Whether the name ends in `extension`, such as ".onnx", in any letter case.
inline bool has_extension(const std::filesystem::path& path, std::string_view extension) {
  const std::string& name = path.native();
  return name.size() >= extension.size() &&
         ::strcasecmp(&name[name.size() - extension.size()], std::string(extension).c_str()) == 0;
}

}  // namespace plait
