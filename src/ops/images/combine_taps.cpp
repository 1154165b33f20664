#include "ops/images/combine_taps.hpp"

#include "ir/composite.hpp"
#include "ops/formula.hpp"
#include "ops/layers/window.hpp"

namespace plait::ops {
namespace {

/// Reading a vector of channels lane by lane takes as long as transposing this many.
constexpr std::int64_t transposes_for_a_strided_read = 3;

// The operands are the image, and then each table's positions, weights and counts. A table that has
// no counts has a stand-in of rank 0.
constexpr std::size_t operands_of_a_table = 3;

CombinedTaps parse(BinaryOp op, const Values& operands) {
  CombinedTaps taps = {op, operands.front(), {}};
  for (std::size_t i = 1; i < operands.size(); i += operands_of_a_table) {
    TapTable& table = taps.tables.emplace_back(TapTable{operands[i], operands[i + 1]});
    if (operands[i + 2].rank() != 0) table.counts = operands[i + 2];
  }
  return taps;
}

/// Every region has room for the most taps, and masks those that it lacks.
Value gather_and_reduce(const CombinedTaps& taps) {
  const int count = static_cast<int>(taps.tables.size());
  // Each table's taps get an axis of their own: [batch, taps..., regions, rows, columns].
  const int rank = tap_table_rank + count - 1;
  Values positions;
  Value weights = like(taps.tables.front().weights, 1);
  std::optional<Value> is_counted;
  for (int i = 0; i < count; ++i) {
    const TapTable& table = taps.tables[i];
    const AxisList others = joined(axis_range(1, i + 1), axis_range(i + 2, count + 1));
    positions.push_back(unsqueeze(table.positions, others));
    weights = weights * unsqueeze(table.weights, others);
    if (!table.counts) continue;
    const Value is_own = along(iota(table.positions.shape()[1]), i + 1, rank) <
                         along(*table.counts, count + 1, rank);
    is_counted = is_counted ? *is_counted & is_own : is_own;
  }
  const Value image = cast(channels_first(taps.image), weights.dtype());
  Value terms = pixels_at(image, positions) * unsqueeze(weights, {1});
  if (is_counted) {
    const Value nothing = like(terms, taps.op == BinaryOp::max ? -infinity : 0);
    terms = select(unsqueeze(*is_counted, {1}), terms, nothing);
  }
  return channels_last(reduce(taps.op, terms, axis_range(2, count + 2)));
}

}  // namespace

TapTable unweighted(const Value& positions, DType dtype) {
  return {positions, broadcast_to(scalar(dtype, 1), positions.shape())};
}

Value combine_taps(BinaryOp op, const Value& image, const std::vector<TapTable>& tables) {
  Values operands = {image};
  for (const auto& [positions, weights, counts] : tables) {
    operands = joined(operands, {positions, weights, counts.value_or(scalar(DType::i64, 0))});
  }
  const auto body = [&](const Values& given) -> Values {
    return {gather_and_reduce(parse(op, given))};
  };
  return composite(std::string(op == BinaryOp::max ? max_of_taps_kind : sum_of_taps_kind), operands,
                   body)
      .front();
}

bool is_sparse_reading(const Expr& reads, const Expr& elements) {
  return prove_less(reads * transposes_for_a_strided_read, elements);
}

std::optional<CombinedTaps> as_combined_taps(std::string_view kind, const Values& operands) {
  if ((kind != sum_of_taps_kind && kind != max_of_taps_kind) ||
      operands.size() <= operands_of_a_table ||
      operands.size() != 1 + operands_of_a_table * (operands.front().shape().size() - 2)) {
    return std::nullopt;
  }
  CombinedTaps taps = parse(kind == max_of_taps_kind ? BinaryOp::max : BinaryOp::add, operands);
  const DType dtype = taps.tables.front().weights.dtype();
  for (const auto& [positions, weights, counts] : taps.tables) {
    if (positions.rank() != tap_table_rank || positions.dtype() != DType::i64 ||
        weights.type() != Type{dtype, positions.shape()} ||
        (dtype != DType::f32 && dtype != DType::f64) ||
        (counts && counts->type() != Type{DType::i64, {positions.shape()[2]}})) {
      return std::nullopt;
    }
  }
  return taps;
}

std::optional<CombinedTaps> as_combined_taps(const Node& node) {
  const auto* op = node.as<Composite>();
  if (op == nullptr || node.types().empty() || node.types().front().rank() != tap_table_rank) {
    return std::nullopt;
  }
  return as_combined_taps(op->kind, node.operands());
}

}  // namespace plait::ops
