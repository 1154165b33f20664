#include "files.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <plait/declarations.hpp>
#include <plait/error.hpp>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>

#include "platform/paths.hpp"

namespace plait::cli {
namespace {

namespace fs = std::filesystem;

constexpr std::array<std::pair<std::string_view, std::string_view>, 9> well_known_formats = {{
    {".csv", "CSV"},
    {".json", "JSON"},
    {".npy", "an npy file"},
    {".npz", "an npz archive"},
    {".onnx", "ONNX"},
    {".pb", "protobuf"},
    {".plait", "a .plait model"},
    {".safetensors", "safetensors"},
    {".txt", "text"},
}};

void require_different(const File& first, const File& second) {
  std::error_code absent;
  if (first.path.empty() || second.path.empty() || fs::is_other(first.path, absent)) return;
  if (!fs::equivalent(first.path, second.path, absent) &&
      platform::destination(first.path) != platform::destination(second.path)) {
    return;
  }
  const std::string alias =
      first.path == second.path ? "" : fmt::format(": {} is the same file", second.path.string());
  throw Error(fmt::format("{} cannot be both the {} and the {}{}", first.path.string(), first.role,
                          second.role, alias));
}

void require_writable_file(const fs::path& path) {
  std::error_code absent;
  const fs::file_status status = fs::status(path, absent);
  if (fs::is_directory(status)) fail_to_write_file(path, EISDIR);
  const fs::path needed =
      fs::is_other(status) ? path : platform::destination(path).parent_path() / ".";
  if (const std::error_code error = platform::why_not_writable(needed)) {
    fail_to_write_file(path, error.value());
  }
}

}  // namespace

void require_honest_name(const fs::path& path, std::initializer_list<std::string_view> written) {
  const auto ends_name = [&](std::string_view extension) {
    return platform::has_extension(path, extension);
  };
  if (std::ranges::any_of(written, ends_name)) return;
  for (const auto& [extension, format] : well_known_formats) {
    if (!ends_name(extension)) continue;
    throw Error(fmt::format("{}: the output cannot be saved as {}; name a {} file", path.string(),
                            format, fmt::join(written.begin(), written.end(), " or ")));
  }
}

Files files_of(const Model& model, const fs::path& path) {
  Files files = {{"model", path}};
  for (const fs::path& location : declarations(model).external_data) {
    files.push_back({"model's external data", path.parent_path() / location});
  }
  return files;
}

void require_separate(const Files& inputs, const Files& outputs) {
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    for (const File& input : inputs) {
      if (input.role != outputs[i].role) require_different(input, outputs[i]);
    }
    for (std::size_t earlier = 0; earlier < i; ++earlier) {
      require_different(outputs[earlier], outputs[i]);
    }
  }
}

void check_outputs(const Files& inputs, const Files& outputs) {
  require_separate(inputs, outputs);
  for (const File& output : outputs) {
    if (!output.path.empty()) require_writable_file(output.path);
  }
}

void fail_to_write_file(const fs::path& path, int error) {
  throw Error(fmt::format("{}: cannot write the file: {}", path.string(), std::strerror(error)));
}

}  // namespace plait::cli
