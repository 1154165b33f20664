#pragma once

#include <map>
#include <vector>

namespace plait::ops {

/// An axis of an Einsum: a letter, or a negative number for an axis of the ellipsis, counted from
/// its end.
using Label = int;
using Labels = std::vector<Label>;

/// The operands at these two places in the list are contracted. The result takes the first's place,
/// and the second, which is later, leaves the list.
struct ContractedPair {
  int first;
  int second;
};

/// The pairs that reduce `operands` to one with the `wanted` labels, at the least cost:
///
///     "ki,kj,k->ij"   takes   (ki, k) and then (ki, kj),   which never stores [k, i, j]
///
/// The order is the best for up to six operands, and for more at least as good as the greedy one.
std::vector<ContractedPair> contraction_order(const std::vector<Labels>& operands,
                                              const Labels& wanted,
                                              const std::map<Label, double>& extents);

}  // namespace plait::ops
