#include "driver/run/connect_ranks.hpp"

#include "backend/mpi/ranks.hpp"
#include "ops/all_reduce.hpp"
#include "optimize/lower_to_primitives.hpp"
#include "rewrite/rebuild.hpp"

namespace plait::driver {

ir::Function connect_ranks(const ir::Function& f) {
  if (!any_node(f, ops::is_all_reduce)) return f;
  std::int64_t count = 0;
  const auto connect_region = [&](const ir::Function& region) {
    std::vector<ir::Value> token;
    return rewrite::rebuild(region, [&](const ir::NodePtr& node, const ir::Node&) {
      if (!ops::is_all_reduce(*node)) return results_of(node);
      if (backend::mpi::count() == 1) return node->operands();
      ir::Custom op = *node->as<ir::Custom>();
      op.native = std::make_shared<const ir::Native>(
          [mark = count++](const std::vector<Array>& operands, std::vector<Array>& results) {
            backend::mpi::all_reduce(operands.front(), results.front(), mark);
          });
      op.types.push_back({DType::u8, {}});
      const ir::NodePtr call = ir::make_node(std::move(op), ir::joined(node->operands(), token));
      token = {{call, 1}};
      return std::vector<ir::Value>{{call, 0}};
    });
  };
  return rewrite::in_every_region(optimize::lower_to_primitives(f), connect_region);
}

}  // namespace plait::driver
