#include "formats/onnx/ops/attention/kv_cache.hpp"

#include "ir/decomposable/update_slice.hpp"

namespace plait::onnx {

Value after_past(Call& call, std::size_t position, const Value& x) {
  const std::optional<Value> past = call.optional_input(position);
  return past ? ir::concat({*past, x}, 2) : x;
}

Value written_into_past(Call& call, std::size_t position, const Value& fresh, const Value& starts,
                        const Expr& length) {
  Shape empty = fresh.shape();
  empty[2] = 0;
  const Value past = call.optional_input(position).value_or(ir::zeros({fresh.dtype(), empty}));
  require_rank(past, 4, 4);
  return update_slice({.axis = 2, .length = max(past.shape()[2], length), .drops_rest = true}, past,
                      fresh, reshape(starts, {starts.type().elements()}));
}

Value tensor_scatter(Call& call) {
  const Value& cache = call.input(0);
  const Value& update = call.input(1);
  const int axis = settle_axis(call.integer("axis", -2), cache.rank());
  if (axis == 0) fail("axis 0 is the batch, and cannot be the sequence too");
  require_rank(update, cache.rank(), cache.rank());
  const std::optional<Value> starts = call.optional_input(2);
  if (starts) require_rank(*starts, 1, 1);
  const bool is_circular = call.choice("mode", {"linear", "circular"}) == "circular";
  return update_slice({axis, cache.shape()[axis], is_circular}, cache, update,
                      starts.value_or(ir::scalar(DType::i64, 0)));
}

}  // namespace plait::onnx
