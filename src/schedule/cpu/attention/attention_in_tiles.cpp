// Both products are taken transposed, with the queries as their columns. So keys and values are
// left operands and need no packing, the scores come out as the panel that the second product
// reads, and no maximum or sum runs across lanes.

#include "loop/math.hpp"
#include "schedule/cpu/attention/attention_forms.hpp"
#include "schedule/cpu/gemm/microkernel.hpp"
#include "target/tile.hpp"

namespace plait::schedule::cpu {
namespace {

/// More would rescale the sums less often, and push the block's keys and values out of level 1.
constexpr std::int64_t block_keys = 96;
/// The second product takes whole iterations of the microkernel, so it may read past the last key.
constexpr std::int64_t spare_keys = unroll_factor - 1;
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
      values_(writer.scratch(DType::f32, value_stride_ * (block_keys + spare_keys))),
      scores_(writer.scratch(DType::f32, (block_keys + spare_keys) * size_)),
      key_offsets_(writer.scratch(DType::i64, block_keys)),
      feature_offsets_(writer.scratch(DType::i64, head.features)) {}

void AttentionInTiles::emit(const Range& panels) {
  panels_ = panels;
  builder_.repeat(block_keys, [&](const Expr& key) {
    builder_.store({key_offsets_, key}, builder_.index(key * head_.width));
  });
  builder_.repeat(head_.features, [&](const Expr& feature) {
    builder_.store({feature_offsets_, feature}, builder_.index(feature));
  });
  if (hides_values(head_.op)) {
    const int lanes = lanes_for(head_.features, size_);
    left_out_ = builder_.variable(builder_.literal(traits(DType::f32).zero, lanes));
  }
  for_each_panel([&](const Panel& panel) { start_panel(panel); });

  KeySkipping skipping(writer_, head_);
  if (skipping.has_hints()) {
    builder_.repeat((panels.end - panels.begin) * head_.width, [&](const Expr& row) {
      skipping.look_at(builder_.load(row_of(queries_, row), size_));
    });
    skipping.look_at_keys(block_keys);
  }
  const Range needed =
      skipping.for_task({floor_div(panels.begin, head_.group) * size_,
                         min(ceil_div(panels.end, head_.group) * size_, head_.queries)});
  const Range blocks = {floor_div(needed.begin, block_keys), ceil_div(needed.end, block_keys)};
  builder_.repeat(blocks.begin, blocks.end, [&](const Expr& number) {
    const Range block = {builder_.let(max(number * block_keys, needed.begin)),
                         builder_.let(min((number + 1) * block_keys, needed.end))};
    const Register is_copied = builder_.variable(builder_.literal(traits(DType::boolean).zero));
    for_each_panel([&](const Panel& panel) {
      const Range own =
          skipping.for_panel(panel.queries, builder_.load(row_of(greatest_, panel.place), size_));
      const Range keys = {builder_.let(max(block.begin, own.begin)),
                          builder_.let(min(block.end, own.end))};
      builder_.when_less(keys.begin, keys.end, [&] {
        builder_.when(is_copied, nullptr, [&] { copy_block(block); });
        builder_.assign(is_copied, builder_.literal(traits(DType::boolean).one));
        attend(panel, keys, block.begin, builder_.let(keys.begin - own.begin));
      });
    });
  });

  std::optional<Register> lacks_non_finite;
  if (left_out_) {
    lacks_non_finite = builder_.unary(
        UnaryOp::bit_not, is_finite(builder_, builder_.reduce_lanes(BinaryOp::add, *left_out_)));
  }
  for_each_panel([&](const Panel& panel) { finish_panel(panel, lacks_non_finite); });
}

void AttentionInTiles::for_each_panel(const std::function<void(const Panel&)>& body) {
  builder_.repeat(panels_.begin, panels_.end, [&](const Expr& number) {
    const Expr vector = builder_.let(floor_div(number, head_.group));
    body({builder_.let(number - panels_.begin),
          known_below(builder_, mod(number, head_.group), head_.group),
          vector,
          {vector * size_, min((vector + 1) * size_, head_.queries)}});
  });
}

void AttentionInTiles::in_lanes(
    const Panel& panel,
    const std::function<void(const AttentionHead::Row&, const Evaluator&)>& body) {
  for_each_vector(builder_, head_.queries, size_, {panel.vector, panel.vector + 1},
                  [&](const Expr& query, const Strip& strip) {
                    body({panel.member, query}, Evaluator(writer_).within(strip));
                  });
}

void AttentionInTiles::start_panel(const Panel& panel) {
  in_lanes(panel, [&](const AttentionHead::Row& row, const Evaluator& evaluator) {
    builder_.repeat(head_.width, [&](const Expr& depth) {
      builder_.store(row_of(queries_, panel.place * head_.width + depth),
                     head_.query(evaluator, row, depth));
    });
  });
  const Register sink = head_.sink(panel.member);
  const Register greatest = first_greatest_score(builder_, sink);
  const Register zero = builder_.literal(sink, 0);
  builder_.store(row_of(greatest_, panel.place), greatest);
  builder_.store(row_of(totals_, panel.place),
                 head_.op.has_sinks ? emit_exp_of_negative(
                                          builder_, builder_.binary(BinaryOp::sub, sink, greatest))
                                    : zero);
  builder_.repeat(head_.features, [&](const Expr& feature) {
    builder_.store(row_of(sums_, panel.place * head_.features + feature), zero);
  });
}

void AttentionInTiles::copy_block(const Range& block) {
  const Register zero = builder_.literal(traits(DType::f32).zero);
  const auto copy = [&](const Expr& extent, const loop::Address& to, const auto& element) {
    const int lanes = lanes_for(extent, size_);
    for_each_vector(builder_, extent, lanes, [&](const Expr& position, const Strip& strip) {
      Evaluator evaluator = Evaluator(writer_).within(strip);
      evaluator.store({to.buffer, to.offset + position}, element(evaluator, position));
    });
  };
  // A weight of zero must keep a value from the queries that do not see it.
  const auto kept_part = [&](Register value) {
    if (!left_out_) return value;
    const Register is_kept = is_finite(builder_, value);
    builder_.assign(*left_out_, builder_.binary(BinaryOp::add, *left_out_,
                                                builder_.select(is_kept, zero, value)));
    return builder_.select(is_kept, value, zero);
  };
  builder_.repeat(block.begin, block.end, [&](const Expr& position) {
    const Expr key = known_below(builder_, position, head_.keys);
    copy(head_.width, {keys_, (key - block.begin) * head_.width},
         [&](const Evaluator& evaluator, const Expr& i) { return head_.key(evaluator, key, i); });
    copy(head_.features, {values_, (key - block.begin) * value_stride_},
         [&](const Evaluator& evaluator, const Expr& i) {
           return kept_part(head_.value(evaluator, key, i));
         });
  });
  builder_.repeat(spare_keys, [&](const Expr& spare) {
    copy(head_.features, {values_, (block.end - block.begin + spare) * value_stride_},
         [&](const Evaluator& /*evaluator*/, const Expr& /*feature*/) { return zero; });
  });
}

void AttentionInTiles::attend(const Panel& panel, const Range& keys, const Expr& block_begin,
                              const Expr& earlier) {
  const Expr count = builder_.let(keys.end - keys.begin);
  const Expr first = keys.begin - block_begin;
  multiply({keys_, first * head_.width}, key_offsets_, count, head_.width, 1,
           {queries_, panel.place * head_.width * size_}, {scores_, 0}, 0);
  weigh_keys(panel, count, earlier, score_keys(panel, keys));
  for (int spare = 0; spare < spare_keys; ++spare) {
    builder_.store(row_of(scores_, count + spare), builder_.literal(traits(DType::f32).zero));
  }
  multiply({values_, first * value_stride_}, feature_offsets_, head_.features,
           builder_.let(ceil_div(count, unroll_factor)) * unroll_factor, value_stride_,
           {scores_, 0}, {sums_, panel.place * head_.features * size_}, earlier);
}

void AttentionInTiles::multiply(const loop::Address& left, loop::Buffer rows, const Expr& count,
                                const Expr& length, const Expr& stride, const loop::Address& panel,
                                const loop::Address& sums, const Expr& accumulate) {
  // K is one segment, at the first of the keys' offsets, which is 0.
  multiply_panel(writer_, {DType::f32, size_, size_, tile_rows, {}, /*prefetches=*/false},
                 {.left = left,
                  .row_offsets = rows,
                  .segment_offsets = key_offsets_,
                  .panel = panel,
                  .sums = sums,
                  .rows = count,
                  .segments = 1,
                  .length = length,
                  .stride = stride,
                  .sums_stride = size_,
                  .accumulate = accumulate,
                  .ahead = 0});
}

Register AttentionInTiles::score_keys(const Panel& panel, const Range& keys) {
  // Each query's offsets, as positions among `keys`. Beyond a block they need not be exact.
  const auto diagonal = [&](const std::optional<Expr>& offset) -> std::optional<Register> {
    if (!offset || head_.op.offsets_are_hints) return std::nullopt;
    const Expr first = head_.position_of(panel.queries.begin) + *offset - keys.begin;
    const Expr near = builder_.let(max(min(first, block_keys), -size_));
    return builder_.cast(builder_.index(near + lane_, size_), DType::i32);
  };
  const std::optional<Register> last_seen = diagonal(head_.op.causal_offset);
  const std::optional<Register> first_seen = diagonal(head_.op.window_offset);

  const Register hidden = builder_.literal(traits(DType::f32).lowest, size_);
  const Register greatest = builder_.variable(hidden);
  in_lanes(panel, [&](const AttentionHead::Row& row, const Evaluator& evaluator) {
    builder_.repeat(keys.begin, keys.end, [&](const Expr& position) {
      const loop::Address address = row_of(scores_, position - keys.begin);
      Register score = head_.score(evaluator, row, known_below(builder_, position, head_.keys),
                                   builder_.load(address, size_));
      const auto hide_where = [&](CompareOp relation, Register bound) {
        const Register key = builder_.cast(builder_.index(position - keys.begin), DType::i32);
        score = builder_.select(builder_.compare(relation, key, bound), hidden, score);
      };
      if (last_seen) hide_where(CompareOp::greater, *last_seen);
      if (first_seen) hide_where(CompareOp::less, *first_seen);
      builder_.store(address, score);
      builder_.assign(greatest, greater_number(builder_, greatest, score));
    });
  });
  return greatest;
}

void AttentionInTiles::weigh_keys(const Panel& panel, const Expr& count, const Expr& earlier,
                                  Register greatest) {
  const Register before = builder_.load(row_of(greatest_, panel.place), size_);
  const Register shift = greater_number(builder_, before, greatest);
  builder_.store(row_of(greatest_, panel.place), shift);
  const auto weight_of = [&](Register score) {
    return emit_exp_of_negative(builder_, builder_.binary(BinaryOp::sub, score, shift));
  };

  const Register total = builder_.variable(builder_.literal(shift, 0));
  builder_.repeat(count, [&](const Expr& key) {
    const Register weight = weight_of(builder_.load(row_of(scores_, key), size_));
    builder_.store(row_of(scores_, key), weight);
    builder_.assign(total, builder_.binary(BinaryOp::add, total, weight));
  });

  const Register shrink = weight_of(before);
  const loop::Address totals = row_of(totals_, panel.place);
  builder_.store(totals, builder_.multiply_add(builder_.load(totals, size_), shrink, total));
  builder_.repeat(head_.features * min(earlier, 1), [&](const Expr& feature) {
    const loop::Address address = row_of(sums_, panel.place * head_.features + feature);
    builder_.store(address, builder_.binary(BinaryOp::mul, builder_.load(address, size_), shrink));
  });
}

void AttentionInTiles::finish_panel(const Panel& panel, std::optional<Register> lacks_non_finite) {
  builder_.repeat(panel.queries.begin, panel.queries.end, [&](const Expr& position) {
    const Expr lane = builder_.let(position - panel.queries.begin);
    const Expr first_sum = builder_.let(panel.place * head_.features * size_ + lane);
    const auto weighted_values = [&](Evaluator& evaluator, const Expr& feature) {
      return evaluator.load({sums_, first_sum + feature * size_});
    };
    head_.finish(
        {panel.member, known_below(builder_, position, head_.queries)},
        {builder_.load({greatest_, panel.place * size_ + lane}),
         builder_.load({totals_, panel.place * size_ + lane}), weighted_values, lacks_non_finite});
  });
}

loop::Address AttentionInTiles::row_of(loop::Buffer panels, const Expr& row) const {
  return {panels, row * size_ + lane_};
}

}  // namespace plait::schedule::cpu
