#include "optimize/quantized/dequantized.hpp"

#include <algorithm>
#include <ranges>

#include "ir/build.hpp"
#include "ir/decomposable/dequantize.hpp"
#include "ir/weights/repetition.hpp"

namespace plait::optimize {
namespace {

using ir::Value;

/// `x` is the result of that op, or of a cast.
std::optional<Dequantized> parts_of(const Value& x) {
  if (x.as<ir::Cast>() != nullptr) {
    const DType from = x.operand(0).dtype();
    if (from == DType::boolean || byte_size(from) > 2) return std::nullopt;
    return Dequantized{x.operand(0)};
  }
  const auto* op = x.as<ir::Dequantize>();
  if (op == nullptr) return std::nullopt;
  Dequantized parts = {.codes = unpack_codes(x.operand(0), format_of(*op), op->length),
                       .format = &format_of(*op),
                       .stored = Dequantized::Stored{x.operand(0), x.rank() - 1},
                       .activation_bits = op->activation_bits};
  for (const Value& table : x.node->operands() | std::views::drop(1)) {
    parts.tables.push_back(repeat_blocks(table, op->axis, op->block, x.shape()));
  }
  return parts;
}

Dequantized through_view(const Dequantized& source, const ir::NodePtr& view) {
  const auto apply = [&](const Value& part) { return Value{with_operands(view, {part})}; };
  Dequantized viewed = source.map(apply);
  if (const auto* op = view->as<ir::Permute>(); op != nullptr && source.stored) {
    viewed.stored = {apply(source.stored->bytes),
                     ir::inverse_permutation(op->order)[source.stored->axis]};
  }
  return viewed;
}

/// Has `find` look at what lies beneath the views of `x`, and applies them to its parts.
std::optional<Dequantized> beneath_views(const Value& x,
                                         std::optional<Dequantized> (*find)(const Value&)) {
  std::vector<ir::NodePtr> views;
  const Value* source = &x;
  for (; is_view(source->node->op()); source = &source->operand(0)) views.push_back(source->node);
  std::optional<Dequantized> found = find(*source);
  for (const ir::NodePtr& view : views | std::views::reverse) {
    if (found) found = through_view(*found, view);
  }
  return found;
}

bool are_alike(const Dequantized& a, const Dequantized& b) {
  return a.format == b.format && a.activation_bits == b.activation_bits &&
         a.codes.dtype() == b.codes.dtype() &&
         std::ranges::equal(a.tables, b.tables, {}, &Value::dtype, &Value::dtype);
}

/// A recurrent layer reorders its gates with a concat.
std::optional<Dequantized> parts_of_pieces(const Value& x) {
  const auto* op = x.as<ir::Concat>();
  if (op == nullptr) return parts_of(x);
  std::vector<Dequantized> pieces;
  for (const Value& operand : x.node->operands()) {
    const std::optional<Dequantized> piece = beneath_views(operand, parts_of);
    if (!piece || (!pieces.empty() && !are_alike(*piece, pieces.front()))) return std::nullopt;
    pieces.push_back(*piece);
  }
  const auto joined = [&](const auto& part_of) {
    std::vector<Value> parts(pieces.size());
    std::ranges::transform(pieces, parts.begin(), part_of);
    return concat(parts, op->axis);
  };
  Dequantized whole = {.codes = joined(&Dequantized::codes),
                       .format = pieces.front().format,
                       .activation_bits = pieces.front().activation_bits};
  const auto is_stored_across = [&](const Dequantized& piece) {
    return piece.stored && piece.stored->axis != op->axis &&
           piece.stored->axis == pieces.front().stored->axis;
  };
  if (std::ranges::all_of(pieces, is_stored_across)) {
    whole.stored = {joined([](const Dequantized& piece) { return piece.stored->bytes; }),
                    pieces.front().stored->axis};
  }
  for (std::size_t i = 0; i < pieces.front().tables.size(); ++i) {
    whole.tables.push_back(joined([&](const Dequantized& piece) { return piece.tables[i]; }));
  }
  return whole;
}

}  // namespace

Dequantized Dequantized::map(const std::function<Value(const Value&)>& change) const {
  Dequantized changed = {
      .codes = change(codes), .format = format, .activation_bits = activation_bits};
  for (const Value& table : tables) changed.tables.push_back(change(table));
  return changed;
}

std::optional<Dequantized> as_dequantized(const Value& x) {
  return x.dtype() == DType::f32 ? beneath_views(x, parts_of_pieces) : std::nullopt;
}

bool has_8_bits(const Value& x) { return x.dtype() == DType::i8 || x.dtype() == DType::u8; }

std::optional<Value> for_each_column(const ir::Factors& factors, const Value& x) {
  if (const std::optional<Value> one = repeated_element(x)) return one;
  const ir::Repetition repetition = repetition_of(x);
  Value first = x;
  for (const int axis : factors.depth_axes()) {
    if (repetition[axis] != ir::all_along || !prove_less(0, x.shape()[axis])) return std::nullopt;
    first = slice(first, axis, 0, 1);
  }
  return factors.along_columns(first);
}

}  // namespace plait::optimize
