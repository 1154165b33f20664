#include "formats/onnx/ops/attention/heads.hpp"

namespace plait::onnx {

Value split_heads(const Value& x, const Expr& heads) {
  require_rank(x, 3, 3);
  const Shape& shape = x.shape();
  return move_axis(reshape(x, {shape[0], shape[1], heads, floor_div(shape[2], heads)}), 2, 1);
}

Value merge_heads(const Value& x) {
  const Shape& shape = x.shape();
  return reshape(move_axis(x, 1, 2), {shape[0], shape[2], shape[1] * shape[3]});
}

void refuse_option(Call& call, std::string_view name, std::int64_t usual) {
  const std::int64_t stated = call.integer(name, usual);
  if (stated != usual) fail("{} is not supported: it must be {}, not {}", name, usual, stated);
}

Value with_heads(Call& call, std::size_t position, std::string_view attribute) {
  const Value& x = call.float_input(position);
  require_rank(x, 3, 4);
  call.ignore(attribute);
  return x.rank() == 4 ? x : split_heads(x, positive_attribute(call, attribute));
}

Value like_first_input(Call& call, const Value& y) {
  const Value& x = call.input(0);
  return cast(x.rank() == 4 ? y : merge_heads(y), x.dtype());
}

Value for_each_head(const Value& x, const Expr& heads) {
  const Shape& shape = x.shape();
  if (shape[1] == heads) return x;
  const Shape copies = {shape[0], shape[1], floor_div(heads, shape[1]), shape[2], shape[3]};
  return reshape(broadcast_to(unsqueeze(x, {2}), copies), {shape[0], heads, shape[2], shape[3]});
}

Value default_scale(const Value& query) {
  return 1 / sqrt(cast(ir::from_extent(query.shape()[3]), query.dtype()));
}

Value stated_scale(Call& call, const Value& query) {
  const double stated = call.real("scale", 0);
  return stated != 0 ? like(query, stated) : default_scale(query);
}

ir::AttentionMask open_mask(const Value& query, const Value& keys) {
  return ir::AttentionMask(ir::joined(extents_between(query, 0, 3), {keys.shape()[2]}));
}

Value for_queries(const Value& x, const Value& query) {
  const Value batched = broadcast_to(cast(x, query.dtype()),
                                     ir::joined({query.shape()[0]}, extents_between(x, 1, 4)));
  return for_each_head(batched, query.shape()[1]);
}

Value key_products(const Value& query, const Value& keys) {
  return matmul(query, move_axis(keys, 3, 2));
}

Value soft_capped(Call& call, const Value& scores) {
  const double cap = call.real("softcap", 0);
  return cap > 0 ? tanh(scores / cap) * cap : scores;
}

Value rotate_pairs(const Value& x, const Value& cosines, const Value& sines, const Expr& rotated,
                   bool interleaved) {
  const Expr half = floor_div(rotated, 2);
  const Value first = slice(x, 3, 0, half, interleaved ? 2 : 1);
  const Value second = interleaved ? slice(x, 3, 1, half, 2) : slice(x, 3, half, half);
  const auto for_all_heads = [&](const Value& table) {
    require_rank(table, 3, 3);
    return broadcast_to(unsqueeze(table, {1}), first.shape());
  };
  const Value cosine = for_all_heads(cosines);
  const Value sine = for_all_heads(sines);
  const int pair_axis = interleaved ? 4 : 3;
  const Value pairs = ir::concat({unsqueeze(cosine * first - sine * second, {pair_axis}),
                                  unsqueeze(sine * first + cosine * second, {pair_axis})},
                                 pair_axis);
  Value y = reshape(pairs, ir::joined(extents_between(x, 0, 3), {rotated}));
  const Expr& width = x.shape()[3];
  if (rotated == width) return y;
  return with_shape(ir::concat({y, slice(x, 3, rotated, width - rotated)}, 3), x.shape());
}

}  // namespace plait::onnx
