#pragma once

// What branches and loops have in common: they match trees, and join traces into one step.

#include <plait/control.hpp>

#include <string>
#include <string_view>

#include "tensor/lazy/linker.hpp"
#include "tensor/ops/site.hpp"
#include "tensor/transforms/trace.hpp"

namespace plait::tensor {

/// A tree, and what messages call it.
struct Subject {
  std::string_view role;
  const detail::FlatTree& tree;

  [[nodiscard]] std::size_t size() const { return tree.tensors.size(); }
  [[nodiscard]] const Tensor& operator[](std::size_t i) const { return tree.tensors[i].second; }
  /// `"cache.keys" of the next state`.
  [[nodiscard]] std::string text(std::size_t i) const;
};

/// Throws if one has no value.
std::vector<Tensor> tensors_of(const Site& site, const Subject& subject);

/// For each tensor of `found`, the positions of the axes of its counterpart in `wanted`. Throws if
/// the trees differ in more than the order and the extents of their tensors' axes.
std::vector<AxisList> match_trees(const Site& site, const Subject& wanted, const Subject& found);

/// Throws unless `x` is a bool scalar.
void require_predicate(const Site& site, std::string_view role, const Tensor& x);

/// A branch or a loop in the making. Its operands are known only once its functions are traced, so
/// it gathers them as it goes.
class Construct {
 public:
  explicit Construct(Where where) : where_(where), scope_(origin_of(where)) {}

  Values values_of(const std::vector<Tensor>& tensors);
  /// Copies a traced function onto `arguments` and what it captures.
  Values splice(const Closure& closure, const Values& arguments, ir::Effects& effects);
  /// Those of the step, not of its regions.
  ir::Effects& effects() { return effects_; }

  /// Records the step.
  std::vector<Tensor> finish(Values results, std::vector<Names> names);

 private:
  Where where_;
  ir::OriginScope scope_;
  Linker operands_;
  ir::Effects effects_;
  Lineage hidden_;
};

}  // namespace plait::tensor
