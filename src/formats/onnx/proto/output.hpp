#pragma once

#include <plait/array.hpp>

#include <cstddef>
#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "formats/onnx/proto/pieces.hpp"

namespace plait::onnx {

/// Protobuf's limit on a message, in bytes.
inline constexpr std::size_t largest_protobuf = (std::size_t{1} << 31) - 1;

/// The bytes of a new model and of its data file, which are good for as long as this lives.
class Output {
 public:
  /// With an empty `location`, there is no data file.
  explicit Output(std::string location) : location_(std::move(location)) {}

  /// The fields of a tensor that hold `values`. If they `may_lie_outside` and there is a data
  /// file, they go there, and the fields point to them.
  Pieces elements(const Array& values, bool may_lie_outside);
  /// A stand-in to give to `elements`, which nothing may read. `make` is called only as the file is
  /// written, so that such arrays are in memory one at a time.
  Array deferred(DType dtype, const std::vector<std::int64_t>& shape, std::function<Array()> make);
  /// Writes `model` or `data`.
  void write(const std::filesystem::path& path, const Pieces& pieces) const;

  Editor editor;
  Pieces model;
  Pieces data;

 private:
  std::string location_;
  std::vector<Array> arrays_;
  /// By the address of the stand-in.
  std::map<const void*, std::function<Array()>> deferred_;
};

/// Writes the model that `fill` puts in an `Output`. If it exceeds `largest_file`, `fill` is called
/// again with a data file. That gets a name that is still free, so that a model that is being
/// replaced stays whole until the new one takes its name.
void write_output(const std::filesystem::path& path, const std::function<void(Output&)>& fill,
                  std::size_t largest_file);

}  // namespace plait::onnx
