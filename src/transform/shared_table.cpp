#include "transform/shared_table.hpp"

#include "ir/build.hpp"

namespace plait::transform {

using namespace ir;

Value gather_from_source(const Value& table, const Value& indices, int axis) {
  AxisList before;
  AxisList merged;
  AxisList after;
  Shape single = table.shape();
  for (int i = 0; i < table.rank(); ++i) {
    const bool shared =
        i != axis && table.as<Expand>() != nullptr && table.operand(0).shape()[i] == 1;
    if (shared) single[i] = 1;
    (shared || i == axis ? merged : i < axis ? before : after).push_back(i);
  }
  if (merged.size() == 1) return make(Gather{axis}, {table, indices});

  const AxisList order = joined(joined(before, merged), after);
  const auto flat = [&](const Value& x) {
    const Shape middle = {product(pick(x.shape(), merged))};
    return reshape(permute(x, order),
                   joined(joined(pick(x.shape(), before), middle), pick(x.shape(), after)));
  };
  const Value taken = make(Gather{static_cast<int>(before.size())},
                           {flat(broadcast_to(table.operand(0), single)), flat(indices)});
  return permute(reshape(taken, pick(indices.shape(), order)), inverse_permutation(order));
}

}  // namespace plait::transform
