#pragma once

// The state of an import, at three levels. A subgraph has a scope of its own, and also a region of
// its own unless it is inlined.

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "formats/onnx/custom.hpp"
#include "formats/onnx/proto/source.hpp"
#include "formats/onnx/sequences/forms.hpp"
#include "formats/onnx/sequences/item.hpp"
#include "formats/onnx/shapes/inputs.hpp"
#include "formats/onnx/shapes/tracker.hpp"
#include "formats/onnx/statistics.hpp"

namespace plait::onnx {

struct ModelState {
  Source source;
  std::int64_t opset = 0;
  Inputs inputs;
  Initializers initializers;
  /// How many more nodes may be imported. A loop's body is imported several times, so the work can
  /// grow exponentially with the nesting.
  std::int64_t allowance = 0;
  /// How often each seeded node drew random numbers, as that of an unrolled loop does several
  /// times. The nodes without a seed count together, under null.
  std::map<const NodeProto*, std::int64_t> draws = {};
  /// The nodes at which a fork has failed.
  std::set<const NodeProto*> unforkable = {};
  WideStatistics statistics = {};
  /// The initializers whose elements the caller gives, so that nothing may follow from the file's.
  std::map<const TensorProto*, Value> replaced = {};
  /// The symbols from before this belong to the caller of `import_for_inputs`.
  Boundary start = {};
};

/// What the nodes that always run together share. Nothing that is learnt here holds outside.
struct RegionState {
  ModelState& model;
  ir::Effects& effects;
  const RegionState* outer = nullptr;
  /// In a loop: an i64 that differs from step to step, of this loop and of those around it.
  std::optional<Value> step = std::nullopt;
  Tracker tracker = Tracker(&model.initializers);
  /// The symbols that stand for unwieldy extents.
  std::vector<std::pair<Expr, Expr>> abbreviations = {};

  /// The start of a region within this one.
  [[nodiscard]] RegionState inner(ir::Effects& inner_effects) const;
  /// The nodes that bind symbols, here and in the regions around.
  [[nodiscard]] std::vector<ir::NodePtr> binders_around() const;
};

/// The names of one graph, and the import of its nodes.
class Scope {
 public:
  Scope(const GraphProto& graph, RegionState& region, const Scope* outer = nullptr);

  void define(std::string_view name, Item item);
  void add_input(const ValueInfoProto& input);
  /// Imports the initializers whose names are still free, and then the nodes. Gives the outputs.
  Items import();

  /// For the node that is being imported: the branch taken by each fork that it has asked for.
  [[nodiscard]] const std::vector<bool>& branches() const { return branches_; }
  [[nodiscard]] bool can_fork() const;

 private:
  friend class Fork;

  /// Goes on from where `outer` is, in one branch of a fork.
  Scope(const Scope& outer, RegionState& region, bool branch);

  [[nodiscard]] const Item& find(std::string_view name) const;
  void add_weights();
  /// Imports the next node, and more if the graph forks there.
  void advance();
  void add_node(const NodeProto& node);
  void define_outputs(const NodeProto& node, Items results, Call& call);
  Items build_node(const NodeProto& node, Call& call);

  const GraphProto& graph_;
  RegionState& region_;
  const Scope* outer_;
  /// The number of forks that have taken these nodes into their branches.
  int forks_;
  std::vector<const NodeProto*> order_;
  /// The position in `order_` of the next node.
  std::size_t next_ = 0;
  std::vector<bool> branches_;
  Declarations declarations_;
  std::unordered_map<std::string_view, Item> items_;
};

}  // namespace plait::onnx
