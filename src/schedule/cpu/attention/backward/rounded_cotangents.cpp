#include "schedule/cpu/attention/backward/rounded_cotangents.hpp"

#include <algorithm>
#include <cmath>

#include "loop/math.hpp"
#include "schedule/cpu/attention/pair_rounding.hpp"

namespace plait::schedule::cpu {
namespace {

/// Wider cotangents would be left too few bits.
constexpr std::int64_t most_rounded_features = 256;

/// The norm of a cotangent's codes before they are rounded, which adds at most `root / 2`. Each
/// then fits an i16, and by Cauchy-Schwarz, their product with a value fits an i32.
double cotangent_norm(const RoundedRows& values) {
  const double root = std::sqrt(static_cast<double>(values.source.columns.constant().value()));
  return std::min(ir::left_norm, 0x1p31 / (values.largest_code * root) - root);
}

}  // namespace

bool RoundedCotangents::suits(const KernelWriter& writer, const AttentionHead& head) {
  return rounds_values(writer, head) && head.features.constant() &&
         prove_less_equal(head.features, most_rounded_features);
}

RoundedCotangents::RoundedCotangents(KernelWriter& writer, const Panels& panels,
                                     const KeyBlock& block, int count)
    : builder_(writer.builder),
      panels_(panels),
      values_(writer, panels, block.value_rows(), block_keys),
      pairs_(ceil_div(values_.source.columns, 2)),
      words_(panels.allocate(DType::i32, pairs_ * count)),
      scales_(panels.allocate(DType::f32, count)) {}

void RoundedCotangents::round_panel(const Expr& place, const loop::Address& d_results) const {
  using loop::math::Number;
  const loop::Buffer rows = builder_.alias(DType::f32, d_results);
  const auto element = [&](const Expr& row) {
    return Number(builder_, panels_.load(rows, row, panels_.size));
  };
  const Register zero = builder_.literal(traits(DType::f32).zero, panels_.size);
  const Expr& features = values_.source.columns;

  // Cotangents come in any size, so they are brought near 1 before they are squared.
  const Register largest = builder_.variable(zero);
  builder_.repeat(features, [&](const Expr& row) {
    builder_.assign(largest, greater_number(builder_, largest, abs(element(row)).reg()));
  });
  const Number unit = at_least(Number(builder_, largest), least_rounding_unit);
  const Number inverse = 1 / unit;
  const Register squares = builder_.variable(zero);
  builder_.repeat(features, [&](const Expr& row) {
    const Register x = (element(row) * inverse).reg();
    builder_.assign(squares, builder_.multiply_add(x, x, squares));
  });
  // It is NaN unless all the elements are finite.
  const Number step =
      apply(UnaryOp::sqrt, Number(builder_, squares)) * (1 / cotangent_norm(values_));
  const Number scale = step * unit;
  panels_.store(scales_, place, (scale * (1 / values_.largest_code)).reg());

  const Number factor = select(equal(step, 0), 0 * step, 1 / step);
  builder_.repeat(pairs_, [&](const Expr& pair) {
    const auto rounded = [&](const Expr& row) {
      const Register code = rounded_product(builder_, (element(row) * inverse).reg(), factor.reg());
      const Number whole = bitcast(Number(builder_, code), DType::f32) - ir::rounding_offset;
      panels_.store(rows, row, (whole * scale).reg());
      return code;
    };
    const Register even = rounded(2 * pair);
    panels_.store(words_, place * pairs_ + pair,
                  word_of_pair(builder_, even, rounded(2 * pair + 1)));
  });
}

void RoundedCotangents::multiply(const Expr& place, const KeySpan& span,
                                 loop::Buffer d_weights) const {
  const Register scales = panels_.load(scales_, place, panels_.size);
  const Expr stride = floor_div(values_.source.stride, 2);
  builder_.repeat(ceil_div(span.count, panels_.height), [&](const Expr& tile) {
    const Expr top = tile * panels_.height;
    const Expr key = span.first + top;
    panels_.multiply_tile(
        {{values_.words, key * stride}, stride, 1}, panels_.height, words_, place * pairs_,
        panels_.size, pairs_, [&](int row, Register sums) {
          const Register x =
              builder_.binary(BinaryOp::mul, builder_.cast(sums, DType::f32), scales);
          panels_.store(
              d_weights, top + row,
              builder_.binary(BinaryOp::mul, x, builder_.load({values_.magnitudes, key + row})));
        });
  });
}

}  // namespace plait::schedule::cpu
