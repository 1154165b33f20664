#pragma once

// Recognizes a result that is a parameter made longer along one axis.

#include <functional>
#include <optional>
#include <vector>

#include "ir/node.hpp"

namespace plait::driver {

/// Takes a part of a cache through views that leave the growing axis as long as it is: the keys of
/// a tensor that stacks keys and values, say.
using PartView = std::function<ir::Value(const ir::Value& cache)>;

/// A node whose result is such a part of the present cache.
struct PresentPart {
  ir::Value value;
  PartView view;
};

/// The present cache is an `UpdateSlice` of the past one, with these operands.
struct Extension {
  ir::UpdateSlice op;
  ir::Value update;
  ir::Value starts;
  /// Whether it writes only behind the past.
  bool only_appends = false;
  std::vector<PresentPart> parts;
};

/// `present` may be an update of a slice of `past`, or a concat that starts with it. Reshapes and
/// permutes may surround such a concat, and several may be stacked along another axis.
std::optional<Extension> find_extension(const ir::Value& past, const ir::Value& present);

ir::Shape with_extent(ir::Shape shape, int axis, const ir::Expr& extent);

}  // namespace plait::driver
