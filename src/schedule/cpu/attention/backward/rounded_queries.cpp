#include "schedule/cpu/attention/backward/rounded_queries.hpp"

#include "schedule/cpu/algorithms/procedures.hpp"
#include "schedule/cpu/attention/backward/block_product.hpp"
#include "schedule/cpu/attention/pair_rounding.hpp"

namespace plait::schedule::cpu {
namespace {

/// A panel has at most 32 queries, so their sum fits an i32.
constexpr double largest_weight_code = 8191;
static_assert(32 * largest_weight_code * RoundedRows::usual_largest_code < 0x1p31);

constexpr int keys_reduced_together = 4;

}  // namespace

RoundedQueries::RoundedQueries(KernelWriter& writer, const Panels& panels, PaddedRows rows,
                               int count)
    : writer_(writer),
      builder_(writer.builder),
      panels_(panels),
      rows_(writer, panels, std::move(rows), Expr(count) * panels.size),
      codes_(panels.allocate(DType::i16, block_keys)),
      factors_(writer.scratch(DType::f32, block_keys)),
      scales_(writer.scratch(DType::f32, block_keys)) {}

void RoundedQueries::add_product(const Expr& place, const Expr& queries, loop::Buffer weights,
                                 const Expr& keys, const StridedRows& sums) const {
  round_weights(place, queries, weights, builder_.let(in_whole(keys, panels_.height)));
  const int pairs = panels_.size / 2;
  const Expr& stride = rows_.source.stride;
  multiply_block(writer_, panels_.lanes,
                 {{{builder_.alias(DType::i32, {codes_, 0}), 0}, pairs, 1},
                  {{rows_.words, place * pairs * stride}, stride},
                  sums,
                  keys,
                  rows_.source.columns,
                  ceil_div(queries, 2),
                  panels_.height,
                  true,
                  scales_});
}

void RoundedQueries::round_weights(const Expr& place, const Expr& queries, loop::Buffer weights,
                                   const Expr& keys) const {
  using loop::math::Number;
  const int size = panels_.size;
  const int lanes = panels_.lanes;
  const Number magnitude(builder_, panels_.load(rows_.magnitudes, place, size));
  // The lanes without a query may hold anything.
  const Number lane = cast(Number(builder_, builder_.index(panels_.lane(size), size)), DType::i32);
  const Number exists = lane < cast(Number(builder_, builder_.index(queries)), DType::i32);
  const auto weights_of = [&](const Expr& key) {
    return select(exists, Number(builder_, panels_.load(weights, key, size)) * magnitude, 0);
  };

  const Expr in_group = builder_.lanes(keys_reduced_together);
  builder_.repeat(ceil_div(keys, keys_reduced_together), [&](const Expr& group) {
    const Expr first = group * keys_reduced_together;
    // Magnitudes are in the order of their bits, with NaN last.
    const auto sizes = [&](int i) {
      const Register bits = bitcast(abs(weights_of(first + i)), DType::i32).reg();
      const auto from = [&](int start) {
        return pick_lanes(builder_, bits, bits, lanes, [&](int j) { return start + j; });
      };
      const Register low = from(0);
      return builder_.binary(BinaryOp::max, low, from(lanes));
    };
    const Register largest =
        reduce_four(builder_, BinaryOp::max, {sizes(0), sizes(1), sizes(2), sizes(3)});
    builder_.store({scales_, first + in_group}, builder_.bitcast(largest, DType::f32));
  });
  for_each_padded_vector(builder_, keys, lanes, [&](const Expr& key) {
    const Number largest(builder_, builder_.load({scales_, key}, lanes));
    const Number unit = at_least(largest * (1 / largest_weight_code), least_rounding_unit);
    builder_.store({factors_, key}, (1 / unit).reg());
    // A weight that is not finite makes NaN of its key's sums.
    builder_.store({scales_, key}, multiply_add(largest, 0, unit * (1 / rows_.largest_code)).reg());
  });
  builder_.repeat(keys, [&](const Expr& key) {
    const Register factor = builder_.load({factors_, key}, size);
    const Register codes = rounded_product(builder_, weights_of(key).reg(), factor);
    panels_.store(codes_, key, builder_.cast(codes, DType::i16));
  });
}

}  // namespace plait::schedule::cpu
