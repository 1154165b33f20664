#pragma once

// Takes the weights' values out of a function, so that it can be compiled without them:
//
//     (x) -> matmul(x, constant [[0.3, ...], ...]) * constant 2
//
// becomes
//
//     (x) -> matmul(x, weight 0) * constant 2
//
// What stays a constant is part of the architecture, which passes may read and code may hold.

#include <plait/array.hpp>

#include <map>
#include <optional>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "formats/weight.hpp"
#include "ir/function.hpp"

namespace plait::optimize {

/// The constants of a function that are weights. It must not outlive the function.
class StoredWeights {
 public:
  explicit StoredWeights(const ir::Function& f) { visit(f); }

  /// Each array once, in an order that follows from the graph alone.
  [[nodiscard]] const std::vector<Array>& values() const { return values_; }
  /// Among `values`. Absent for any other node.
  [[nodiscard]] std::optional<int> position_of(const ir::Node& node) const;
  [[nodiscard]] bool lie_in(const ir::Function& region) const { return holders_.contains(&region); }

 private:
  void visit(const ir::Function& f);
  void add(const ir::Node& constant);

  std::vector<Array> values_;
  std::map<ArrayIdentity, int> by_identity_;
  std::unordered_map<const ir::Node*, int> positions_;
  std::unordered_set<const ir::Function*> holders_;
};

/// `f` with a leaf for each of `stored`, and for each of the `parameters` at these positions that
/// has a static shape. Parameter `i` becomes the weight `i` places after the stored ones, and stays
/// in the signature.
ir::Function lift_weights(const ir::Function& f, const StoredWeights& stored,
                          const std::vector<int>& parameters = {});

}  // namespace plait::optimize
