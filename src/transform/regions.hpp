#pragma once

// What the transforms need to take regions apart and put them together.

#include <algorithm>
#include <cstddef>
#include <functional>
#include <memory>
#include <set>
#include <unordered_map>
#include <vector>

#include "ir/function.hpp"

namespace plait::transform {

using Values = std::vector<ir::Value>;
/// A mark, or none, for each item of a list.
using Mask = std::vector<bool>;

template <class T>
Mask mask_of(const std::vector<T>& items, const auto& holds) {
  Mask mask;
  mask.reserve(items.size());
  for (const T& item : items) mask.push_back(std::invoke(holds, item));
  return mask;
}

/// The items from `first` to `end` that have a mark.
template <class T>
std::vector<T> marked(const std::vector<T>& items, const Mask& mask, std::size_t first,
                      std::size_t end) {
  std::vector<T> found;
  for (std::size_t i = first; i < end; ++i) {
    if (mask[i]) found.push_back(items[i]);
  }
  return found;
}
template <class T>
std::vector<T> marked(const std::vector<T>& items, const Mask& mask) {
  return marked(items, mask, 0, items.size());
}

inline int count_marks(const Mask& mask, std::ptrdiff_t first, std::ptrdiff_t end) {
  return static_cast<int>(std::count(mask.begin() + first, mask.begin() + end, true));
}
inline bool has_mark(const Mask& mask) { return count_marks(mask, 0, std::ssize(mask)) > 0; }
inline Mask inverted(Mask mask) {
  mask.flip();
  return mask;
}
/// Gives the first `count` items of `mask` the marks of `more`, and tells whether any was new.
bool add_marks(Mask& mask, const Mask& more, std::size_t count);

/// An item for each of `mask`: the next of `yes` where it has a mark, and else the next of `no`.
Values interleaved(const Mask& mask, const Values& yes, const Values& no);

bool mentions_any(const ir::Type& type, const std::set<ir::Symbol>& symbols);
bool mentions_any(const ir::Node& node, const std::set<ir::Symbol>& symbols);

/// Whether `f` has a branch or a loop, in a composite or not.
bool has_control_flow(const ir::Function& f);

/// The body of a `While` or a `Scan`; null for any other op.
const ir::Function* loop_body(const ir::Op& op);

inline ir::Region region_of(ir::Function f) {
  return std::make_shared<const ir::Function>(std::move(f));
}

/// A new parameter of the type of each of `values`.
Values parameters_for(const Values& values);

/// What stands for each value in a new graph. A value that has been given none stands for itself.
class StandIns {
 public:
  void set(const Values& originals, const Values& stand_ins);

  [[nodiscard]] Values of(Values originals) const;
  /// `node` on the stand-ins of its operands.
  [[nodiscard]] ir::NodePtr updated(const ir::NodePtr& node) const;
  /// Each binder gives way to the one among its results' stand-ins.
  [[nodiscard]] ir::Effects updated(ir::Effects effects) const;

 private:
  std::unordered_map<ir::Value, ir::Value> stand_ins_;
};

/// Some nodes of a graph as a function, and the values of the graph that its parameters stand for.
struct Part {
  ir::Function function;
  Values operands;
};

/// What it takes to compute `results` from the parameters of `f` and the values that are given. It
/// binds again those symbols of `f` that it mentions.
Part extract(const ir::Function& f, const Values& results,
             const std::function<bool(const ir::Value&)>& is_given);

}  // namespace plait::transform
