#pragma once

// Builders of branches and loops. A callback builds a region, and adds its checks and binders to
// the effects that it is given. It may use any value that was made before it was called, and any
// parameter that is not its own: those are captured. What it makes belongs to the region, and must
// not be used outside. The `effects` of a builder are those of the function that gets the node.

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "ir/function.hpp"

namespace plait::ir {

struct OpenRegion;

/// What to do where the extents of two branches, or of a carried value before and after a step, are
/// not known to be equal.
enum class Extents : std::uint8_t {
  /// The node binds a symbol. A loop's callback is then called again, with that symbol.
  may_differ,
  /// They are checked in the region, so the node binds nothing. Each callback is called once.
  fixed,
};

using BranchBuilder = std::function<std::vector<Value>(Effects&)>;
/// Takes the carried values, then a scan's slices. Gives the next carried values, then what a scan
/// is to stack.
using StepBuilder = std::function<std::vector<Value>(const std::vector<Value>&, Effects&)>;

/// The branches' results must have the same dtypes and ranks.
std::vector<Value> cond(const Value& condition, const BranchBuilder& then_branch,
                        const BranchBuilder& else_branch, Effects& effects,
                        Extents extents = Extents::may_differ);
/// The same, for branches that are built already.
std::vector<Value> cond(const Value& condition, const OpenRegion& yes, OpenRegion no,
                        Effects& effects, Extents extents = Extents::may_differ);

/// The first of the carried values tells whether to go on.
std::vector<Value> while_loop(const std::vector<Value>& initial, const std::optional<Expr>& bound,
                              const StepBuilder& step, Effects& effects,
                              Extents extents = Extents::may_differ);

struct Scanned {
  /// Their axis 0 is `length`; that is checked at run time if need be.
  std::vector<Value> values;
  Expr length;
  bool reverse = false;
};

/// Gives the last carried values, then the stacked ones.
std::vector<Value> scan(const std::vector<Value>& initial, const Scanned& scanned,
                        const StepBuilder& step, Effects& effects,
                        Extents extents = Extents::may_differ);

/// Stand-ins for the results of a region that fails with `message` as soon as it is entered.
std::vector<Value> failure(std::vector<Type> types, std::string message, Effects& effects);
/// The check that `failure` has added to `region`, or null.
const Check* failure_of(const Function& region);

/// Makes a node of `op`, and adds it to `effects` if it binds symbols.
std::vector<Value> make_control(Op op, std::vector<Value> operands, Effects& effects);

/// The number of operands that a loop carries; 0 for any other op.
int carried_count(const Op& op);
/// The position of the first captured operand of an If, a While or a Scan.
int first_captured(const Op& op);
/// The same, among the parameters of its regions.
std::size_t first_captured_parameter(const Node& node);
/// The operand that the parameter at `position` of its regions stands for.
const Value& operand_for(const Node& node, std::size_t position);

}  // namespace plait::ir
