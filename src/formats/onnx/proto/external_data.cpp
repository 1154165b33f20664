#include "formats/onnx/proto/external_data.hpp"

#include <algorithm>
#include <vector>

#include "base/error.hpp"
#include "formats/lfs_pointer.hpp"
#include "formats/snapshot.hpp"

namespace plait::onnx {
namespace {

namespace fs = std::filesystem;

bool lies_under(const fs::path& file, const fs::path& folder) {
  return std::ranges::mismatch(folder, file).in1 == folder.end();
}

/// The folders, with links resolved, in which a model's data may lie.
std::vector<fs::path> allowed_folders(const fs::path& model) {
  const fs::path folder = fs::canonical(fs::absolute(model).parent_path());
  std::vector<fs::path> folders = {folder, fs::canonical(model).parent_path()};
  for (fs::path above = folder; above.has_relative_path(); above = above.parent_path()) {
    const fs::path repository = above.parent_path();
    if (above.filename() == "snapshots" && repository.filename().string().starts_with("models--")) {
      folders.push_back(repository / "blobs");
      folders.push_back(repository.parent_path() / "blobs");
    }
  }
  return folders;
}

fs::path resolve(const fs::path& model, const fs::path& location) {
  if (location.is_absolute() || std::ranges::find(location, "..") != location.end()) {
    fail("its external data \"{}\" lies outside the model's folder", location.string());
  }
  const fs::path path = model.parent_path() / location;
  try {
    fs::path file = fs::canonical(path);
    const auto holds_file = [&](const fs::path& folder) { return lies_under(file, folder); };
    if (std::ranges::none_of(allowed_folders(model), holds_file)) {
      fail("its external data \"{}\" is a link that leads outside the model's folder",
           location.string());
    }
    return file;
  } catch (const fs::filesystem_error& error) {
    fail("cannot open its external data {}: {}", path.string(), error.code().message());
  }
}

}  // namespace

const MappedFile& ExternalData::open(std::string_view location) {
  if (location.empty() || location.find('\0') != std::string_view::npos) {
    fail("its external data has no valid location");
  }
  if (!model_) fail("its external data \"{}\" needs the model to be loaded by path", location);
  auto file = files_.find(location);
  if (file == files_.end()) {
    file = files_.emplace(location, snapshot_of(OpenFile(resolve(*model_, location)))).first;
  }
  if (is_lfs_pointer(file->second.bytes)) {
    fail("its external data \"{}\" is {}", location, lfs_pointer_description);
  }
  return file->second;
}

}  // namespace plait::onnx
