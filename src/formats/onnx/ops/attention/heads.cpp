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

Value stated_scale(Call& call, const Value& query) {
  const double stated = call.real("scale", 0);
  return ops::scale_of_products(query, stated != 0 ? std::optional(stated) : std::nullopt);
}

}  // namespace plait::onnx
