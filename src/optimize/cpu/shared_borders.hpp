#pragma once

#include <unordered_map>

#include "ir/function.hpp"
#include "ir/packed/factors.hpp"

namespace plait::optimize {

/// Lets convolutions that pad one image differently, as the phases of a transposed one do, read
/// one padded copy of it:
///
///     conv(x, v, padding 1), conv(x, w, padding 3)
///         becomes   conv(pad(x, 3)[2:-2], v), conv(pad(x, 3), w)
class SharedBorders {
 public:
  explicit SharedBorders(const ir::Function& f);

  /// `factors`, which are those of the convolution `original` of `f`. Each call makes its own pad,
  /// and merging common subexpressions leaves one.
  [[nodiscard]] ir::Factors applied_to(ir::Factors factors, const ir::Node& original) const;

 private:
  struct Border {
    ir::Shape before;
    ir::Shape after;
  };
  static std::optional<Border> border_of(const ir::Node& node);

  /// For each image, the widest that any convolution gives it.
  std::unordered_map<ir::Value, Border> widest_;
};

}  // namespace plait::optimize
