#pragma once

// Ranks are fixed in the code. So where data decide the rank of a node's result, the nodes that
// follow are imported once for each case, until the ranks agree again:
//
//     u = Squeeze(x)          y = if (n == 1) { ReduceSum(x as f32[6]) }
//     y = ReduceSum(u)   ->       else        { ReduceSum(x as f32[n, 6]) }
//     z = Exp(y)              z = Exp(y)

#include <exception>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "formats/onnx/scope.hpp"
#include "ir/control/capture.hpp"

namespace plait::onnx {

/// What a builder throws to be called again in each branch. This is no `Error`.
struct ForkWanted : std::exception {
  explicit ForkWanted(Value truth) : condition(std::move(truth)) {}
  Value condition;
};

/// A fork at the next node of a scope.
class Fork {
 public:
  explicit Fork(Scope& scope);

  /// Moves the scope past the node, and past those that the branches have taken in. Gives false,
  /// and leaves the scope as it was, if the ranks still differ at the end of the graph.
  bool import(const Value& condition);

 private:
  struct Way {
    Way(const Scope& outer, bool branch);

    ir::OpenRegion open;
    RegionState region;
    Scope scope;
    /// Why the nodes cannot fit the shapes of this branch.
    std::optional<std::string> fault;
  };

  static void advance(Way& way);
  void advance_until_joined();
  /// The names that `way` has defined, and that are read after it.
  [[nodiscard]] std::vector<std::string_view> live_names(const Way& way) const;
  /// Whether leaving the branches now would lose nothing that later nodes may need to know.
  bool can_join(Way& first, Way& second) const;
  void join(const Value& condition);

  Scope& scope_;
  /// The position of the last node that reads each name; the end, for an output.
  std::unordered_map<std::string_view, std::size_t> last_reads_;
  Boundary boundary_;
  Way yes_;
  Way no_;
};

}  // namespace plait::onnx
