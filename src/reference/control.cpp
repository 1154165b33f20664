#include "reference/control.hpp"

#include <algorithm>
#include <cstring>

#include "ir/arguments.hpp"
#include "ir/custom.hpp"

namespace plait::reference {
namespace {

/// Gives the symbols of `node` the extents of `arrays`, which stand for its first results.
void bind_extents(const ir::Node& node, const Arrays& arrays, sym::Values& values) {
  for (const sym::Symbol& symbol : symbols_bound_by(node)) {
    for (std::size_t i = 0; i < arrays.size(); ++i) {
      const ir::Shape& shape = node.types()[i].shape;
      const auto found = std::ranges::find(shape, sym::Expr(symbol));
      if (found != shape.end()) values[symbol] = arrays[i].shape()[found - shape.begin()];
    }
  }
}

Arrays allocate_all(const std::vector<ir::Type>& types, const sym::Values& values) {
  Arrays arrays;
  arrays.reserve(types.size());
  for (const ir::Type& type : types) {
    arrays.push_back(Array::allocate(type.dtype, ir::evaluate(type.shape, values)));
  }
  return arrays;
}

/// A view of one position of axis 0, for as long as `array` lives.
Array row_at(const Array& array, std::int64_t position) {
  const std::size_t offset = array.bytes() / array.shape().front() * position;
  return Array::view(array.dtype(), ir::rest_of(array.shape(), 1),
                     static_cast<std::byte*>(const_cast<void*>(array.data())) + offset);
}

}  // namespace

Arrays run(const ir::If& op, const ir::Node& node, const Arrays& operands, sym::Values& values) {
  const bool holds = element(operands[0], 0).to_integer() != 0;
  Arrays results =
      run_region(holds ? *op.then_branch : *op.else_branch, ir::rest_of(operands, 1), values);
  bind_extents(node, results, values);
  return results;
}

Arrays run(const ir::While& op, const ir::Node& node, Arrays operands, sym::Values& values) {
  const std::size_t carried = node.types().size();
  const std::int64_t bound = op.bound ? evaluate(*op.bound, values) : sym::Bounds{}.highest;
  bind_extents(node, ir::first_of(operands, carried), values);
  for (std::int64_t iteration = 0; iteration < bound && element(operands[0], 0).to_integer() != 0;
       ++iteration) {
    const Arrays next = run_region(*op.body, operands, values);
    bind_extents(node, next, values);
    std::ranges::copy(next, operands.begin());
  }
  return ir::first_of(operands, carried);
}

Arrays run(const ir::Scan& op, const ir::Node& node, const Arrays& operands, sym::Values& values) {
  const std::int64_t length = evaluate(op.length, values);
  Arrays stacked = allocate_all(ir::rest_of(node.types(), op.carried), values);
  Arrays arguments = operands;
  bind_extents(node, ir::first_of(arguments, op.carried), values);
  for (std::int64_t iteration = 0; iteration < length; ++iteration) {
    const std::int64_t position = op.reverse ? length - 1 - iteration : iteration;
    for (int i = op.carried; i < op.carried + op.scanned; ++i) {
      arguments[i] = row_at(operands[i], position).copy();
    }
    const Arrays results = run_region(*op.body, arguments, values);
    bind_extents(node, ir::first_of(results, op.carried), values);
    std::copy_n(results.begin(), op.carried, arguments.begin());
    for (std::size_t i = 0; i < stacked.size(); ++i) {
      const Array& row = results[op.carried + i];
      if (row.size() > 0) std::memcpy(row_at(stacked[i], position).data(), row.data(), row.bytes());
    }
  }
  return ir::joined(ir::first_of(arguments, op.carried), stacked);
}

Arrays run_custom(const ir::Node& node, const Arrays& operands, const sym::Values& values) {
  ir::require_native(node);
  Arrays results = allocate_all(node.types(), values);
  ir::call_native(node, operands, results);
  return results;
}

}  // namespace plait::reference
