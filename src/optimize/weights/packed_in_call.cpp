#include "optimize/weights/packed_in_call.hpp"

#include <algorithm>
#include <unordered_map>

#include "ir/packed/panels.hpp"
#include "optimize/weights/worth_storing.hpp"
#include "rewrite/uses.hpp"

namespace plait::optimize {
namespace {

/// To pack an element takes about as long as 20 rows take to be multiplied by it.
constexpr double least_rows_to_pack_in_call = 512;
/// A smaller weight is not worth a launch.
constexpr double least_bytes_to_pack_in_call = 16 << 10;

/// The rows that meet each weight which `x` holds, in the products that read it.
/// Zero if it has other readers.
double rows_that_meet(const ir::Value& x, const rewrite::Uses& uses,
                      const std::unordered_map<const ir::Node*, ir::NodePtr>& owners) {
  double rows = 0;
  for (const rewrite::Use& use : uses.of(x)) {
    if (use.consumer == nullptr) return 0;
    const ir::Node& reader = *use.consumer;
    const ir::Value result = {owners.at(&reader), 0};
    double own = 0;
    if (reader.as<ir::Reshape>() != nullptr || ir::is_packed(result)) {
      own = rows_that_meet(result, uses, owners);
    } else if (is_control_flow(reader.op())) {
      // It would hold all its panels at once anyway, so that saves too little for the time.
      own = 1;
    } else if (is_product(reader) || !regions_of(reader.op()).empty()) {
      own = likely_count(operation_count(reader)) / 2 /
            std::max(likely_count(x.type().elements()), 1.0);
    }
    if (own == 0) return 0;
    rows += own;
  }
  return rows;
}

}  // namespace

std::vector<ir::Value> without_packed_in_call(const ir::Function& f, std::vector<ir::Value> ahead,
                                              Packing packing) {
  if (packing == Packing::ahead) return ahead;
  const rewrite::Uses uses(f);
  std::unordered_map<const ir::Node*, ir::NodePtr> owners;
  for (const ir::NodePtr& node : f.nodes()) owners.emplace(node.get(), node);
  std::erase_if(ahead, [&](const ir::Value& x) {
    if (stored_bytes(x) < least_bytes_to_pack_in_call) return false;
    const double rows = rows_that_meet(x, uses, owners);
    return packing == Packing::in_each_call ? rows > 0 : rows >= least_rows_to_pack_in_call;
  });
  return ahead;
}

}  // namespace plait::optimize
