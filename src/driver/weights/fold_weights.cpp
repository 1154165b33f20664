#include "driver/weights/fold_weights.hpp"

#include <unordered_map>

#include "formats/mapped_pages.hpp"
#include "ir/build.hpp"
#include "optimize/weights/without_growth.hpp"
#include "optimize/weights/worth_storing.hpp"
#include "rewrite/constants.hpp"
#include "rewrite/rebuild.hpp"

namespace plait::driver {

ir::Function fold_weights(const ir::Function& f, const Evaluate& evaluate, bool compact) {
  std::vector<ir::Value> values = optimize::worth_storing(f, rewrite::constant_nodes(f));
  if (compact) values = optimize::without_growth(values);
  std::erase_if(values, [](const ir::Value& x) { return x.as<ir::Constant>() != nullptr; });
  std::unordered_map<const ir::Node*, Array> arrays;
  std::unordered_set<const void*> owned;
  if (!values.empty()) {
    const std::vector<Array> results = evaluate(ir::Function({}, values));
    for (std::size_t i = 0; i < values.size(); ++i) {
      arrays[values[i].node.get()] = results[i];
      owned.insert(results[i].data());
    }
  }
  const ir::Function folded =
      rewrite::rebuild(f, [&](const ir::NodePtr& node, const ir::Node& original) {
        const auto found = arrays.find(&original);
        return found == arrays.end() ? results_of(node) : std::vector{ir::constant(found->second)};
      });
  return rewrite::rebuild(folded, [&](const ir::NodePtr& node, const ir::Node&) {
    const auto* op = node->as<ir::Constant>();
    if (op == nullptr || owned.contains(op->value.data())) return results_of(node);
    return std::vector{ir::constant(copy_in_pieces(op->value))};
  });
}

}  // namespace plait::driver
