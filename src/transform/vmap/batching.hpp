#pragma once

// What the parts of vmap share. A mapped value has the mapped axis first.

#include "ir/build.hpp"
#include "transform/regions.hpp"

namespace plait::transform {

/// A node, and what stands for its operands. One of those at least is mapped.
struct Mapped {
  const ir::Node& node;
  Values operands;
  ir::Expr extent;

  [[nodiscard]] bool is_mapped(int position) const {
    return operands[position].rank() > node.operands()[position].rank();
  }
  /// An operand with the mapped axis, whether or not it differs along that.
  [[nodiscard]] ir::Value spread(int position) const {
    const ir::Value& x = operands[position];
    return is_mapped(position) ? x : broadcast_to(x, ir::joined({extent}, x.shape()));
  }
  [[nodiscard]] Mask mask() const;
};

/// Gives the node's results. Those that `reached_results` marks are mapped.
Values batching_rule(Mapped at);
/// The rules of If, While, Scan and Custom.
Values map_control(const Mapped& at);

/// `f` with the marked parameters and results mapped. The results that depend on those parameters
/// must be among them.
ir::Function map_region(const ir::Function& f, const Mask& parameters, const Mask& results,
                        const ir::Expr& extent);

/// Calls `build` in a scan over the mapped axis, on each lane's part of `operands`. Maps all that
/// it gives.
Values lane_by_lane(const Values& operands, const Mask& is_mapped, const ir::Expr& extent,
                    const std::function<Values(const Values&, ir::Effects&)>& build);

}  // namespace plait::transform
