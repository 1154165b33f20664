#include "optimize/layout/transpose_before_broadcast.hpp"

#include "ir/build.hpp"
#include "optimize/layout/views.hpp"
#include "rewrite/rules.hpp"

namespace plait::optimize {

ir::Function transpose_before_broadcast(const ir::Function& f, rewrite::Control& control) {
  const auto replace = [](const rewrite::Match& match) -> rewrite::Replacement {
    const ir::Value& y = match.root();
    const ir::AxisList& order = y.as<ir::Permute>()->order;
    const ir::Value& table = y.operand(0).operand(0);
    if (order.empty() || order.back() == y.rank() - 1 || table.shape().back() == 1 ||
        table.shape()[order.back()] == 1) {
      return std::nullopt;
    }
    return ir::make(ir::Expand{y.shape()}, {permuted(table, order)});
  };
  const rewrite::Pattern pattern = rewrite::op<ir::Permute>(rewrite::op<ir::Expand>());
  return apply_once(f, {{"transpose_before_broadcast", pattern, replace}}, control);
}

}  // namespace plait::optimize
