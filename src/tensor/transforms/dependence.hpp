#pragma once

// Where a derivative can flow within a step.

#include <unordered_set>

#include "tensor/lazy/history.hpp"

namespace plait::tensor {

/// False for a cell that is no float, or that its step detaches or rounds. The history must be
/// locked.
bool passes_derivative(const Cell& cell);

/// All that a derivative of `values` can reach.
std::unordered_set<const ir::Node*> derivative_sources(const Values& values);

/// Marks `variables`, and the traced cells that they are made from, as `differentiated`.
void mark_differentiated(const Cells& variables);
std::vector<int> differentiated_positions(const Cells& cells);
/// Marks those of `arguments` whose stand-ins, `parameters`, have been marked.
void inherit_differentiated(const std::vector<Tensor>& arguments,
                            const std::vector<Tensor>& parameters);

/// For each result of a function, the positions of the other results that it is computed from.
using Siblings = std::vector<std::vector<int>>;
Siblings siblings_used(const ir::Function& f);

/// The way from one result of a step to another cannot be followed, so it counts as lost.
void mark_siblings(const std::vector<Tensor>& results, const Siblings& siblings);

}  // namespace plait::tensor
