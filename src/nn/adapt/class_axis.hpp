#pragma once

// Carries a new number of classes through all that follows a model's head:
//
//     y: f32[n, 21, h, w] = head(x)                y: f32[n, 3, h, w] = new_head(x)
//     softmax(reshape(y, [n, 21, h * w]))   to     softmax(reshape(y, [n, 3, h * w]))
//
// It follows the axis, so another extent that happens to be 21 stays. A fake quantization on the
// way is dropped, as its range was measured on the old head.

#include <map>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "ir/function.hpp"

namespace plait::adapt {

/// A value that follows from the new head.
struct Scores {
  ir::Value value;
  /// Absent once the classes are reduced away, as by an arg-max.
  std::optional<int> axis;
};

struct HeadChange {
  std::int64_t old_classes = 0;
  std::int64_t classes = 0;
  /// What takes the place of the old head's results.
  std::unordered_map<ir::Value, Scores> results = {};
  /// For an old bias, as the sum reads it: the new one, of rank 1.
  std::unordered_map<ir::Value, ir::Value> biases = {};
};

struct ChangedClasses {
  ir::Function function;
  /// The axis of classes in each of its results.
  std::vector<std::optional<int>> axes;
  /// The last value of each label that follows from the head.
  std::map<std::string, Scores> labelled;
};

/// The axis of `to` that holds the same elements as `axis` of `from`, after a reshape. Of several,
/// which all have an extent of 1, it is the one in the same place, or else the last.
std::optional<int> axis_after_reshape(const ir::Shape& from, int axis, const ir::Shape& to);

/// Throws an `Error` that names the first node that relies on the old classes, and says how.
ChangedClasses change_classes(const ir::Function& f, const HeadChange& change);

}  // namespace plait::adapt
