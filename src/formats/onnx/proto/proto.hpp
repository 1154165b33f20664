#pragma once

// The parts of ONNX's protobuf messages that Plait uses. Every `string_view` points into the bytes
// that were parsed.

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

namespace plait::onnx {

struct TensorProto {
  /// The whole message, which a writer replaces to store other values.
  std::string_view encoded;
  std::string_view name;
  std::int64_t data_type = 0;
  std::vector<std::int64_t> dims;
  /// Little-endian elements: `raw_data`, or the pieces of `float_data` or `double_data`.
  std::vector<std::string_view> pieces;
  /// One element each: `int32_data`, `int64_data` or `uint64_data`.
  std::vector<std::int64_t> integers;
  bool is_external = false;
  std::map<std::string_view, std::string_view> external_data;
};

/// Zeros of the shape `dims`, but for `values` at `indices`. Its name is that of `values`.
struct SparseTensorProto {
  TensorProto values;
  TensorProto indices;
  std::vector<std::int64_t> dims;
};

struct GraphProto;

struct AttributeProto {
  /// ONNX's own numbers. The kinds that are not listed are never read.
  enum class Kind : std::uint8_t {
    unset = 0,
    real = 1,
    integer = 2,
    text = 3,
    tensor = 4,
    graph = 5,
    reals = 6,
    integers = 7,
    texts = 8,
    sparse_tensor = 11,
    other = 255,
  };

  std::string_view name;
  Kind kind = Kind::unset;
  float real = 0;
  std::int64_t integer = 0;
  std::string_view text;
  TensorProto tensor;
  std::vector<float> reals;
  std::vector<std::int64_t> integers;
  std::vector<std::string_view> texts;
  std::shared_ptr<const GraphProto> graph;
  std::shared_ptr<const SparseTensorProto> sparse_tensor;
  /// In a function: the function's attribute that gives the value, if one does.
  std::string_view reference;
};

struct NodeProto {
  std::string_view name;
  std::string_view op_type;
  /// Empty for the default domain, however the file spells it.
  std::string_view domain;
  /// An empty name stands for an optional input or output that is left out.
  std::vector<std::string_view> inputs;
  std::vector<std::string_view> outputs;
  std::vector<AttributeProto> attributes;
  /// Chooses among the model's functions of one name.
  std::string_view overload;
  /// The default domain's version in the function that the node came from; otherwise 0.
  std::int64_t opset = 0;

  /// The node's name, or its first output's if it has none.
  [[nodiscard]] std::string_view label() const {
    return name.empty() && !outputs.empty() ? outputs.front() : name;
  }
};

struct Dimension {
  /// Negative if the file gives no number.
  std::int64_t value = -1;
  std::string_view name;
};

struct ValueInfoProto {
  std::string_view name;
  bool is_tensor = false;
  std::int64_t data_type = 0;
  /// Absent if even the rank is unknown.
  std::optional<std::vector<Dimension>> shape;
};

struct GraphProto {
  std::vector<NodeProto> nodes;
  std::vector<TensorProto> initializers;
  std::vector<ValueInfoProto> inputs;
  std::vector<ValueInfoProto> outputs;
  /// The types that the file states for other values.
  std::vector<ValueInfoProto> value_info;
  std::vector<SparseTensorProto> sparse_initializers;
};

/// The version of each domain.
using Opsets = std::map<std::string_view, std::int64_t>;

struct FunctionProto {
  std::string_view domain;
  std::string_view name;
  std::string_view overload;
  /// Its inputs and outputs have names alone.
  GraphProto body;
  /// The attributes that have defaults.
  std::vector<AttributeProto> defaults;
  Opsets opsets;
};

struct ModelProto {
  GraphProto graph;
  Opsets opsets;
  std::vector<FunctionProto> functions;
  std::int64_t ir_version = 0;
};

/// How deep graphs may lie in each other, which bounds every recursion over them. Protobuf's own
/// parsers stop at about this depth.
inline constexpr int deepest_nesting = 32;

/// These throw an `Error` that says what the bytes are instead, if they can tell.
ModelProto parse_model(std::span<const std::byte> bytes);
TensorProto parse_tensor(std::span<const std::byte> bytes);

}  // namespace plait::onnx
