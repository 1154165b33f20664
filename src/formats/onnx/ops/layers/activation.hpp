#pragma once

// The activations that other ops name in an attribute.

#include <optional>
#include <string_view>

#include "formats/onnx/call.hpp"

namespace plait::onnx {

struct ActivationRow {
  std::string_view name;
  Value (*formula)(const Value& x, double alpha, double beta);
  /// The defaults of those that it takes.
  std::optional<double> alpha = std::nullopt;
  std::optional<double> beta = std::nullopt;
};

/// Ignores case, as exporters differ in it.
const ActivationRow& find_activation(std::string_view name);

/// The activation `name` of `x`, with the node's `alpha` and `beta`.
Value named_activation(Call& call, std::string_view name, const Value& x);

}  // namespace plait::onnx
