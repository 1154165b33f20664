// Both products are taken transposed, with the queries as their columns. So keys and values are
// left operands and need no packing, the scores come out as the panel that the second product
// reads, and no maximum or sum runs across lanes.

#include <limits>

#include "loop/math.hpp"
#include "schedule/cpu/attention/attention_forms.hpp"
#include "schedule/cpu/gemm/microkernel.hpp"
#include "target/tile.hpp"

namespace plait::schedule::cpu {
namespace {

/// More would rescale the sums less often, and push the block's keys and values out of level 1.
constexpr std::int64_t block_keys = 96;
/// Rows whose length is a power of two would compete for a few sets of the cache.
constexpr std::int64_t row_padding = 16;

}  // namespace

int AttentionInTiles::panel_size(const Target& target) {
  // Wider panels would be half empty for short sequences.
  constexpr std::int64_t widest = 32;
  return panel_width(target, DType::f32, widest);
}

AttentionInTiles::AttentionInTiles(KernelWriter& writer, const AttentionHead& head)
    : writer_(writer),
      builder_(writer.builder),
      head_(head),
      size_(panel_size(writer.library.target())),
      lane_(builder_.lanes(size_)),
      value_stride_(head.features + row_padding),
      queries_(writer.scratch(DType::f32, head.width * most_panels * size_)),
      sums_(writer.scratch(DType::f32, head.features * most_panels * size_)),
      greatest_(writer.scratch(DType::f32, Expr(most_panels) * size_)),
      totals_(writer.scratch(DType::f32, Expr(most_panels) * size_)),
      keys_(writer.scratch(DType::f32, head.width * block_keys)),
      values_(writer.scratch(DType::f32, value_stride_ * block_keys)),
      scores_(writer.scratch(DType::f32, block_keys * size_)),
      key_offsets_(writer.scratch(DType::i64, block_keys)),
      feature_offsets_(writer.scratch(DType::i64, head.features)) {}

void AttentionInTiles::emit(const Range& panels) {
  panels_ = panels;
  start_panels();
  // With no keys there is still one block, which clears the sums.
  const Split blocks = {writer_.on_host(ceil_div(head_.keys, unroll_factor)),
                        writer_.on_host(max(ceil_div(head_.keys, block_keys), 1))};
  builder_.repeat(blocks.parts, [&](const Expr& block) {
    const Range iterations = blocks.range(builder_, block);
    const Range keys = {iterations.begin * unroll_factor,
                        builder_.let(min(iterations.end * unroll_factor, head_.keys))};
    const Expr count = keys.end - keys.begin;
    const Expr padded = (iterations.end - iterations.begin) * unroll_factor;
    copy_block(keys);
    clear_rows({count, padded});
    for_each_panel([&](const Expr& place, const Expr& query, const Strip& strip) {
      multiply(keys_, key_offsets_, count, head_.width, 1, {queries_, place * head_.width * size_},
               {scores_, 0}, 0);
      weigh_block(keys, place, score_block(keys, query, strip));
      multiply(values_, feature_offsets_, head_.features, padded, value_stride_, {scores_, 0},
               {sums_, place * head_.features * size_}, block);
    });
  });
  finish_panels();
}

void AttentionInTiles::for_each_panel(const PanelBody& body) {
  for_each_vector(
      builder_, head_.queries, size_, panels_, [&](const Expr& query, const Strip& strip) {
        body(floor_div(query - strip.varying.front(), size_) - panels_.begin, query, strip);
      });
}

void AttentionInTiles::start_panels() {
  builder_.repeat(block_keys, [&](const Expr& key) {
    builder_.store({key_offsets_, key}, builder_.index(key * head_.width));
  });
  builder_.repeat(head_.features, [&](const Expr& feature) {
    builder_.store({feature_offsets_, feature}, builder_.index(feature));
  });
  for_each_panel([&](const Expr& place, const Expr& query, const Strip& strip) {
    builder_.repeat(head_.width, [&](const Expr& depth) {
      const Register element = head_.query(Evaluator(writer_).within(strip), query, depth);
      builder_.store(row_of(queries_, place * head_.width + depth), builder_.splat(element, size_));
    });
    // Not minus infinity, which less itself would be NaN if a first block is all masked.
    const Scalar least = Scalar::from_double(DType::f32, std::numeric_limits<float>::lowest());
    builder_.store(row_of(greatest_, place), builder_.literal(least, size_));
    builder_.store(row_of(totals_, place), builder_.literal(traits(DType::f32).zero, size_));
  });
}

void AttentionInTiles::copy_block(const Range& keys) {
  const auto copy = [&](const Expr& extent, const loop::Address& to, const auto& element) {
    const int lanes = lanes_for(extent, size_);
    for_each_vector(builder_, extent, lanes, [&](const Expr& position, const Strip& strip) {
      Evaluator evaluator = Evaluator(writer_).within(strip);
      evaluator.store({to.buffer, to.offset + position}, element(evaluator, position));
    });
  };
  builder_.repeat(keys.begin, keys.end, [&](const Expr& position) {
    const Expr key = known_below(builder_, position, head_.keys);
    copy(head_.width, {keys_, (key - keys.begin) * head_.width},
         [&](const Evaluator& evaluator, const Expr& i) { return head_.key(evaluator, key, i); });
    copy(head_.features, {values_, (key - keys.begin) * value_stride_},
         [&](const Evaluator& evaluator, const Expr& i) { return head_.value(evaluator, key, i); });
  });
}

void AttentionInTiles::clear_rows(const Range& rows) {
  const Register zero = builder_.literal(traits(DType::f32).zero);
  builder_.repeat(rows.begin, rows.end, [&](const Expr& row) {
    builder_.store(row_of(scores_, row), builder_.splat(zero, size_));
    builder_.repeat(head_.features, [&](const Expr& feature) {
      builder_.store({values_, row * value_stride_ + feature}, zero);
    });
  });
}

void AttentionInTiles::multiply(loop::Buffer left, loop::Buffer rows, const Expr& count,
                                const Expr& length, const Expr& stride, const loop::Address& panel,
                                const loop::Address& sums, const Expr& accumulate) {
  // The depth is one run, at the first of the keys' offsets, which is 0.
  multiply_panel(writer_, {DType::f32, size_, size_, tile_rows, {}, /*prefetches=*/false},
                 {.left = {left, 0},
                  .row_offsets = rows,
                  .run_offsets = key_offsets_,
                  .panel = panel,
                  .sums = sums,
                  .rows = count,
                  .runs = 1,
                  .length = length,
                  .stride = stride,
                  .sums_stride = size_,
                  .accumulate = accumulate,
                  .ahead = 0});
}

Register AttentionInTiles::score_block(const Range& keys, const Expr& query, const Strip& strip) {
  const Register greatest = builder_.variable(builder_.literal(traits(DType::f32).lowest, size_));
  builder_.repeat(keys.begin, keys.end, [&](const Expr& position) {
    const loop::Address address = row_of(scores_, position - keys.begin);
    const Register score =
        head_.score(Evaluator(writer_).within(strip), query,
                    known_below(builder_, position, head_.keys), builder_.load(address, size_));
    builder_.store(address, score);
    builder_.assign(greatest, greater_number(builder_, greatest, score));
  });
  return greatest;
}

void AttentionInTiles::weigh_block(const Range& keys, const Expr& place, Register greatest) {
  const Register before = builder_.load(row_of(greatest_, place), size_);
  const Register shift = greater_number(builder_, before, greatest);
  builder_.store(row_of(greatest_, place), shift);
  const auto weight_of = [&](Register score) {
    return emit_exp_of_negative(builder_, builder_.binary(BinaryOp::sub, score, shift));
  };

  const Register total = builder_.variable(builder_.literal(shift, 0));
  builder_.repeat(keys.end - keys.begin, [&](const Expr& key) {
    const Register weight = weight_of(builder_.load(row_of(scores_, key), size_));
    builder_.store(row_of(scores_, key), weight);
    builder_.assign(total, builder_.binary(BinaryOp::add, total, weight));
  });

  const Register shrink = weight_of(before);
  builder_.store(
      row_of(totals_, place),
      builder_.multiply_add(builder_.load(row_of(totals_, place), size_), shrink, total));
  builder_.repeat(head_.features * min(keys.begin, 1), [&](const Expr& feature) {
    const loop::Address address = row_of(sums_, place * head_.features + feature);
    builder_.store(address, builder_.binary(BinaryOp::mul, builder_.load(address, size_), shrink));
  });
}

void AttentionInTiles::finish_panels() {
  const Expr first = panels_.begin * size_;
  const int lanes = lanes_for(head_.features, writer_.library.target().lanes(DType::f32));
  builder_.repeat(first, min(panels_.end * size_, head_.queries), [&](const Expr& position) {
    const Expr query = known_below(builder_, position, head_.queries);
    const Register total = builder_.load({totals_, query - first});
    const Expr start = builder_.let(
        (floor_div(query, size_) - panels_.begin) * head_.features * size_ + mod(query, size_));
    for_each_vector(builder_, head_.features, lanes, [&](const Expr& feature, const Strip& strip) {
      Evaluator evaluator = Evaluator(writer_).within(strip);
      head_.finish(evaluator, query, feature, evaluator.load({sums_, start + feature * size_}),
                   total);
    });
  });
}

loop::Address AttentionInTiles::row_of(loop::Buffer panels, const Expr& row) const {
  return {panels, row * size_ + lane_};
}

}  // namespace plait::schedule::cpu
