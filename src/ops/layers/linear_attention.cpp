#include "ops/layers/linear_attention.hpp"

#include "ir/control/control.hpp"
#include "ops/algorithms.hpp"
#include "ops/checks.hpp"
#include "ops/formula.hpp"

namespace plait::ops {
namespace {

Values scan_tokens(const Values& operands, bool keeps_states, Effects& effects) {
  const auto op = LinearAttentionOperands::from(operands);
  const Shape& shape = op.state.shape();
  const Expr& query_heads = op.queries.shape()[1];
  const Shape groups = {shape[0], shape[1], floor_div(query_heads, shape[1]), shape[2], shape[3]};
  const auto step = [&](const Values& given, Effects& /*effects*/) {
    const auto rows = [&](std::size_t i) { return unsqueeze(given[i], {3}); };
    const Value state = op.decays_state() ? given[0] * rows(4) : given[0];
    Value update = given[3];
    if (op.has_delta_rule()) {
      update = (update - reduce(BinaryOp::add, state * rows(2), {2})) * given[5];
    }
    const Value next = with_shape(state + rows(2) * unsqueeze(update, {2}), shape);
    const Value shared = reshape(broadcast_to(unsqueeze(next, {2}), groups),
                                 {shape[0], query_heads, shape[2], shape[3]});
    Values results = {next, reduce(BinaryOp::add, shared * rows(1), {2})};
    if (keeps_states) results.push_back(next);
    return results;
  };
  Values tokens = first_of(operands, operands.size() - 1);
  for (Value& x : tokens) x = move_axis(x, 2, 0);
  const Values found =
      scan({op.state}, {tokens, op.keys.shape()[2]}, step, effects, Extents::fixed);
  Values results = {move_axis(found[1], 0, 2), found[0]};
  if (keeps_states) results.push_back(move_axis(found[2], 0, 1));
  return results;
}

/// Whether their extents are written alike, so that the kernel need check none.
bool fit_exactly(const LinearAttentionOperands& op) {
  const Shape& state = op.state.shape();
  const Expr& tokens = op.keys.shape()[2];
  const auto has = [&](const Value& x, const Expr& heads, const Expr& width) {
    return x.shape() == Shape{state[0], heads, tokens, width};
  };
  const auto is_gate = [&](const Value& x, const Expr& width) {
    return has(x, state[1], 0) || has(x, state[1], 1) || has(x, state[1], width);
  };
  return has(op.queries, floor_div(op.queries.shape()[1], state[1]) * state[1], state[2]) &&
         has(op.keys, state[1], state[2]) && has(op.values, state[1], state[3]) &&
         is_gate(op.decays, state[2]) && is_gate(op.rates, state[3]);
}

void require_operands(const Values& operands) {
  for (const Value& x : operands) require_rank(x, 4, 4);
  const DType dtype = operands.front().dtype();
  require_rule(is_float(dtype) && widened(dtype) == dtype &&
                   fit_exactly(LinearAttentionOperands::from(operands)),
               "linear_attention", operands,
               "all must have the same batch and tokens, and heads and widths that fit the state");
}

}  // namespace

LinearAttentionOperands LinearAttentionOperands::from(const Values& operands) {
  return {operands[0], operands[1], operands[2], operands[3], operands[4], operands[5]};
}

Values linear_attention(const Values& operands) {
  require_operands(operands);
  return composite(std::string(kind_of(Algorithm::linear_attention)), operands,
                   [](const Values& given) {
                     Effects none;
                     return scan_tokens(given, /*keeps_states=*/false, none);
                   });
}

Values linear_attention_with_states(const Values& operands, Effects& effects) {
  require_operands(operands);
  return scan_tokens(operands, /*keeps_states=*/true, effects);
}

}  // namespace plait::ops
