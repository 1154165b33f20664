#pragma once

#include <optional>
#include <vector>

#include "schedule/fusion/access.hpp"
#include "schedule/fusion/fusion.hpp"

namespace plait::schedule {

/// The part of a growing kernel that works row by row, as softmax and the norms do. The first step
/// decides which of the root's axes number the rows; the other axes run along them.
class RowPlan {
 public:
  /// With `along_last_axis`, that axis runs along the rows whatever the steps, or with none.
  explicit RowPlan(const Index& root_index, bool along_last_axis = false);

  [[nodiscard]] bool is_empty() const { return steps_.empty(); }

  /// Whether `value`, read by `access`, has exactly one element for each row.
  [[nodiscard]] bool accepts(const Value& value, const Access& access) const;

  /// Each gives the access by which the operands of `value` are read.
  Access add_reduction(const Value& value, const Access& access);
  Access add_value(const Value& value, const Access& access);
  /// For a value that several passes read.
  Access keep(const Value& value, const Access& access);

  void finish(Kernel& kernel) const;

 private:
  /// The root's axes that `index` does, or does not, depend on.
  [[nodiscard]] Domain root_axes(const Index& index, bool mentioned) const;
  void choose_rows(const Index& index);
  /// The position of a domain with these extents, which is added if there is none.
  int domain_of(const Shape& shape);
  Access start_pass(RowStep step, const Access& access);

  Domain all_axes_;
  /// Those that may not number the rows.
  Domain along_rows_;
  Domain rows_;
  std::vector<Domain> domains_ = {{}};
  std::vector<RowStep> steps_;   // From the last to run; the pass of `steps_[i]` is `i + 1`.
  std::vector<KeptValue> kept_;  // With passes in place of steps.
};

Shape extents_of(const Domain& domain);
bool mentions_any(const Index& index, const Domain& domain);

}  // namespace plait::schedule
