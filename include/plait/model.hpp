#pragma once

#include <plait/array.hpp>
#include <plait/dtype.hpp>
#include <plait/export.hpp>

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace plait {

/// One axis of a model's input or output.
struct Extent {
  /// Absent if the extent is known only at run time.
  std::optional<std::int64_t> size;
  /// The number, the symbol ("batch") or the expression over symbols ("past + sequence").
  std::string text;
};

/// An input or an output of a model.
struct Port {
  std::string name;
  DType dtype = DType::f32;
  std::vector<Extent> shape;
  /// The name of each axis; none, if they are positional.
  std::vector<std::string> axes;
};

/// What a model's file says about itself. None of it affects what the model computes.
struct Metadata {
  std::string producer;
  std::string domain;
  std::int64_t version = 0;
  std::string description;
  std::string graph_name;
  std::string graph_description;
  /// Whatever the exporter added, such as the names of classes or a sample rate.
  std::map<std::string, std::string> properties;
};

/// A loaded model. Immutable, cheap to copy, and safe to share between threads.
class PLAIT_API Model {
 public:
  [[nodiscard]] const std::vector<Port>& inputs() const;
  [[nodiscard]] const std::vector<Port>& outputs() const;
  [[nodiscard]] Metadata metadata() const;

  /// The number of elements in the model's stored weights.
  [[nodiscard]] std::int64_t parameter_count() const;
  /// The arithmetic operations of one call, a multiply-add being two: a number if `dims` gives
  /// every symbol, and otherwise an expression over the rest.
  [[nodiscard]] Extent operation_count(const std::map<std::string, std::int64_t>& dims = {}) const;

  struct State;
  explicit Model(std::shared_ptr<const State> state);
  [[nodiscard]] const State& state() const { return *state_; }

 private:
  std::shared_ptr<const State> state_;
};

/// Loads a .plait file, or an ONNX file with any external data that it names. The contents tell
/// which it is. The model has a copy of its own, so the files may change or go afterwards.
PLAIT_API Model load(const std::filesystem::path& path);

/// The same from memory, which is copied. An ONNX model cannot have external data.
PLAIT_API Model load_bytes(std::span<const std::byte> bytes);

/// Loads a file that holds one ONNX `TensorProto`, such as a test case's `input_0.pb`.
PLAIT_API Array load_onnx_tensor(const std::filesystem::path& path);

}  // namespace plait
