#pragma once

// Finds the narrow numbers behind floats. It goes by primitives, so it does not matter which op or
// front end wrote them.

#include <optional>

#include "ir/packed/factors.hpp"

namespace plait::optimize {

/// `(codes - zero) * scale` in f32. The codes have 16 bits or fewer, and may be floats. All three
/// have one shape.
struct Dequantized {
  ir::Value codes;
  std::optional<ir::Value> zero = std::nullopt;
  std::optional<ir::Value> scale = std::nullopt;

  /// The same, with `change` made to each part.
  [[nodiscard]] Dequantized map(const std::function<ir::Value(const ir::Value&)>& change) const;
};

/// Looks through views, concats and further scales.
std::optional<Dequantized> as_dequantized(const ir::Value& x);

bool has_8_bits(const ir::Value& x);
/// Whether `x` is 8-bit integers that have been shifted down to 4 bits.
bool has_4_bits(const ir::Value& x);

/// Whether `x` is made of literals that are all finite.
bool is_known_finite(const ir::Value& x);

/// One value for each column of a product, as it broadcasts to the result. Absent unless `x`, which
/// has the right operand's shape, is known to be the same all along the depth.
std::optional<ir::Value> for_each_column(const ir::Factors& factors, const ir::Value& x);

}  // namespace plait::optimize
