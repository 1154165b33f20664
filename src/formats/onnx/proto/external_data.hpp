#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string_view>

#include "formats/mapped_file.hpp"

namespace plait::onnx {

/// The files beside a model that hold its weights. Each is read once, as a snapshot.
class ExternalData {
 public:
  /// `model` is the path as the user gave it, and absent for a model in memory.
  explicit ExternalData(std::optional<std::filesystem::path> model) : model_(std::move(model)) {}

  /// Refuses a location that leads outside the model's folder, by its text or by a symbolic link.
  /// Links into the blobs of a Hugging Face cache are followed.
  const MappedFile& open(std::string_view location);

  /// Those that have been read, by their locations.
  std::map<std::filesystem::path, MappedFile>& files() { return files_; }

 private:
  std::optional<std::filesystem::path> model_;
  std::map<std::filesystem::path, MappedFile> files_;
};

}  // namespace plait::onnx
