#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "ir/function.hpp"

namespace plait::rewrite {

/// Gives the values that stand for the results of `node`, which is `original` on its operands'
/// stand-ins. `ir::results_of(node)` keeps it.
using Rebuilder =
    std::function<std::vector<ir::Value>(const ir::NodePtr& node, const ir::Node& original)>;

/// Passes each node of `f` but its parameters and binders to `rebuilder`, in order. The nodes that
/// it makes have the origin of the one that they replace.
ir::Function rebuild(const ir::Function& f, const Rebuilder& rebuilder);

/// This one is given binders too. The nodes that it makes may bind symbols, if it adds them to
/// `effects`.
using EffectfulRebuilder = std::function<std::vector<ir::Value>(
    const ir::NodePtr& node, const ir::NodePtr& original, ir::Effects& effects)>;

/// For every node of `f` but its parameters. An unused result needs no stand-in.
ir::Function rebuild_with_effects(const ir::Function& f, const EffectfulRebuilder& rebuilder);
/// The same, for its branches and loops alone.
ir::Function rebuild_control(const ir::Function& f, const EffectfulRebuilder& rebuilder);
/// For the nodes of all regions too, those of composites included.
ir::Function rebuild_deeply(const ir::Function& f, const EffectfulRebuilder& rebuilder);

bool has_control_flow(const ir::Function& f);

/// Runs `pass` on each branch and loop body within `f`, the innermost first, and then on `f`. It
/// must keep their parameters, and the types of their results.
ir::Function in_every_region(const ir::Function& f,
                             const std::function<ir::Function(const ir::Function&)>& pass);

/// `f` with the stand-ins of its results and binders. Its parameters and checks stay.
ir::Function redirect(const ir::Function& f,
                      const std::function<ir::Value(const ir::Value&)>& stand_in);

/// `replacement` with exactly the type of `replaced`: extents that differ only in form are
/// reshaped. Throws `Error`, which blames `author`, if the types cannot be equal.
ir::Value conform(const ir::Value& replacement, const ir::Value& replaced, std::string_view author);
/// The same, for each result of a node.
std::vector<ir::Value> conform(std::vector<ir::Value> replacements, const ir::NodePtr& replaced,
                               std::string_view author);

/// False for parameters and binders, which the function refers to by identity.
bool is_replaceable(const ir::Node& node);

}  // namespace plait::rewrite
