#include "ops/attention.hpp"

#include <algorithm>

#include "ir/build.hpp"
#include "ir/function.hpp"
#include "ops/layers/normalization.hpp"

namespace plait::ir {
namespace {

constexpr const char* tiled_attention_name = "tiled_attention";

}  // namespace

Value tiled_attention(const std::vector<Value>& operands,
                      const std::function<AttentionParts(const std::vector<Value>&)>& trace) {
  const auto body = [&](const std::vector<Value>& stand_ins) -> std::vector<Value> {
    const AttentionParts parts = trace(stand_ins);
    const int last = parts.scores.rank() - 1;
    Value weights = ops::softmax(parts.scores, {last});
    if (parts.zeroes_nan) {
      weights = select(compare(CompareOp::not_equal, weights, weights), like(weights, 0), weights);
    }
    const AxisList batch = axis_range(0, last - 1);
    return {make(Contract{batch, batch, {last}, {last - 1}}, {weights, parts.values})};
  };
  return composite(tiled_attention_name, operands, body).front();
}

bool is_tiled_attention(const Value& x) { return as_composite(x, tiled_attention_name) != nullptr; }

AttentionParts parts_of_attention(const Value& attention) {
  const Function& body = *attention.as<Composite>()->body;
  const Value& result = body.results().front();
  const bool zeroes_nan = result.operand(0).as<Select>() != nullptr;
  const Value& weights = zeroes_nan ? result.operand(0).operand(2) : result.operand(0);
  const NodePtr& products = *std::ranges::find_if(
      body.nodes(), [](const NodePtr& node) { return node->as<Contract>() != nullptr; });

  const std::vector<Value> parts =
      inline_call({body.parameters(), {{products, 0}, weights.operand(0), result.operand(1)}},
                  attention.node->operands());
  return {parts[0], parts[1], parts[2], zeroes_nan};
}

}  // namespace plait::ir
