#pragma once

#include <string_view>
#include <unordered_set>
#include <vector>

#include "schedule/plan/order.hpp"
#include "schedule/plan/plan.hpp"
#include "schedule/plan/updates.hpp"

namespace plait::schedule {

/// Decides which updates of one function are in place, as updates.hpp describes. It starts with all
/// that lead from a parameter to a result, and gives up on one when a draft of the plan refutes it.
class UpdatePlanner {
 public:
  UpdatePlanner(const std::vector<InPlace>& given_up, Scope scope)
      : given_up_(given_up), scope_(scope) {}

  /// Fills the `caches` of a plan that has only its function.
  void propose(Plan& plan);

  /// The values that must be stored first, as an update's kernel would compute them from the table
  /// while it changes that.
  [[nodiscard]] std::vector<Value> needed_first(const Plan& plan) const;

  /// Moves each update among `movable` behind the other readers of its table. False if that cannot
  /// be done for all; the next proposal leaves those out.
  bool put_in_order(Plan& plan, std::span<Kernel> movable, const Dependencies& dependencies);

  /// Gives tables the memory of their updates, in a plan whose order is final.
  void share_memory(Plan& plan) const;

 private:
  /// Absent if the caller cannot give this result the chain's parameter.
  [[nodiscard]] std::optional<Cache> cache_for(const Plan& plan, int result,
                                               const UpdateChain& chain) const;
  void refute(const UpdateChain& chain, const Value& update, std::string_view reason);

  const std::vector<InPlace>& given_up_;
  Scope scope_;
  std::vector<UpdateChain> chains_;
  /// The last update of each chain that has been given up on.
  std::unordered_set<Value> refuted_;
};

}  // namespace plait::schedule
