#pragma once

// A product's operand that is a `Dequantize` or a widening cast, as the product sees it: with the
// transposes, reshapes and slices between them applied to the codes and the scales.

#include <optional>

#include "ir/decomposable/weight_format.hpp"
#include "ir/packed/factors.hpp"

namespace plait::optimize {

struct Dequantized {
  /// One for each element. Those of a cast have 16 bits or fewer, and may be floats.
  ir::Value codes;
  /// Null for a cast.
  const ir::WeightFormat* format = nullptr;
  /// The scales, then any zero points or offsets, repeated to the shape of the codes. A cast has
  /// none.
  std::vector<ir::Value> tables = {};

  /// The codes as they are stored: packed along `axis`. Only transposes and concats keep that.
  struct Stored {
    ir::Value bytes;
    int axis;
  };
  std::optional<Stored> stored = std::nullopt;
  /// As in `Dequantize`.
  int activation_bits = 0;

  /// The same, with `change` made to the codes and the tables.
  [[nodiscard]] Dequantized map(const std::function<ir::Value(const ir::Value&)>& change) const;
};

/// Looks through views, and through a concat of pieces that have one format.
std::optional<Dequantized> as_dequantized(const ir::Value& x);

bool has_8_bits(const ir::Value& x);

/// One value for each column of a product, as it broadcasts to the result. Absent unless `x`, which
/// has the right operand's shape, is known to be the same all along the depth.
std::optional<ir::Value> for_each_column(const ir::Factors& factors, const ir::Value& x);

}  // namespace plait::optimize
