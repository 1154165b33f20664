#pragma once

#include <plait/attributes.hpp>
#include <plait/custom.h>
#include <plait/export.hpp>
#include <plait/graph.hpp>
#include <plait/model.hpp>
#include <plait/tensor.hpp>

#include <cstddef>
#include <filesystem>
#include <functional>
#include <span>
#include <string>
#include <vector>

namespace plait {
namespace graph {

using Tensors = std::vector<Tensor>;
using Types = std::vector<Type>;

/// An op of your own, which is one node of the graph. It has either a `body` or a `function`.
struct PLAIT_API CustomOp {
  using Derivative = std::function<Tensors(const Tensors& inputs, const Tensors& outputs,
                                           const Tensors& changes, const Attributes&)>;

  /// With `domain`, it says which nodes of a file this op defines. Empty is ONNX's own domain.
  std::string name;
  std::string domain = {};

  /// The outputs' types, from the inputs'. It may throw to reject those. A body can do without it,
  /// and is checked against it otherwise.
  std::function<Types(const Types& inputs, const Attributes&)> types = nullptr;

  /// Tensor code, which is fused and differentiated like any other. What it captures is frozen.
  std::function<Tensors(const Tensors& inputs, const Attributes&)> body = nullptr;
  plait_function function = nullptr;
  /// Passed to `function`. It must outlive the programs that have the op.
  void* context = nullptr;

  /// Gives the outputs' tangents, and must be linear in the inputs'. It serves both modes.
  Derivative jvp = nullptr;
  /// Gives the inputs' gradients, from the outputs'. Reverse mode prefers it.
  Derivative vjp = nullptr;

  Tensors operator()(const Tensors& inputs, const Attributes& attributes = {},
                     Where where = Where::current()) const;
};

}  // namespace graph

struct LoadOptions {
  /// They define the nodes of an ONNX file that have their domain and op type, even those that
  /// Plait knows; and the opaque nodes of a .plait file.
  std::vector<graph::CustomOp> custom_ops = {};
};

PLAIT_API Model load(const std::filesystem::path& path, const LoadOptions& options);
PLAIT_API Model load_bytes(std::span<const std::byte> bytes, const LoadOptions& options);

}  // namespace plait
