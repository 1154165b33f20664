#include "schedule/cpu/attention/key_block.hpp"

#include <algorithm>

namespace plait::schedule::cpu {
namespace {

/// Rows whose length is a power of two would compete for a few sets of the cache. A tile may also
/// read past the last feature.
constexpr int value_row_padding = 16;

}  // namespace

KeyBlock::KeyBlock(KernelWriter& writer, const AttentionHead& head, const Panels& panels,
                   bool finite_values)
    : key_lanes(std::max(lanes_for(head.width, panels.size), panels.lanes)),
      value_lanes(std::max(lanes_for(head.features, panels.size), panels.lanes)),
      key_stride(writer.on_host(in_whole(head.width, key_lanes))),
      value_stride(writer.on_host(in_whole(head.features, value_lanes) + value_row_padding)),
      keys(writer.scratch(DType::f32, key_stride * block_keys)),
      values(writer.scratch(DType::f32, value_stride * block_keys)),
      writer_(writer),
      builder_(writer.builder),
      head_(head),
      height_(panels.height),
      finite_values_(finite_values) {}

void KeyBlock::start() {
  if (!finite_values_) return;
  left_out_ = builder_.variable(builder_.literal(traits(DType::f32).zero, value_lanes));
}

Expr KeyBlock::copy(const Range& block) {
  const Expr rows = builder_.let(in_whole(block.end - block.begin, height_));
  const Expr lane = builder_.lanes(value_row_padding);
  builder_.repeat(rows, [&](const Expr& row) {
    const Expr key = known_below(builder_, min(block.begin + row, block.end - 1), head_.keys);
    copy_padded_row(
        writer_, head_.width, key_lanes, {keys, row * key_stride},
        [&](const Evaluator& evaluator, const Expr& i) { return head_.key(evaluator, key, i); });
    copy_padded_row(writer_, head_.features, value_lanes, {values, row * value_stride},
                    [&](const Evaluator& evaluator, const Expr& i) {
                      return kept_part(head_.value(evaluator, key, i));
                    });
    // What a tile reads there goes unused, but a subnormal number would slow it down.
    builder_.store({values, (row + 1) * value_stride - value_row_padding + lane},
                   builder_.literal(traits(DType::f32).zero, value_row_padding));
  });
  return rows;
}

Register KeyBlock::kept_part(Register value) {
  if (!left_out_) return value;
  const Register zero = builder_.literal(value, 0);
  const Register is_kept = is_finite(builder_, value);
  builder_.assign(*left_out_, builder_.binary(BinaryOp::add, *left_out_,
                                              builder_.select(is_kept, zero, value)));
  return builder_.select(is_kept, value, zero);
}

std::optional<Register> KeyBlock::lacks_non_finite() const {
  if (!left_out_) return std::nullopt;
  return builder_.unary(UnaryOp::bit_not,
                        is_finite(builder_, builder_.reduce_lanes(BinaryOp::add, *left_out_)));
}

void for_each_key_block(loop::Builder& builder, const Range& keys,
                        const std::function<void(const Range&)>& body) {
  builder.repeat(floor_div(keys.begin, block_keys), ceil_div(keys.end, block_keys),
                 [&](const Expr& number) {
                   body({builder.let(max(number * block_keys, keys.begin)),
                         builder.let(min((number + 1) * block_keys, keys.end))});
                 });
}

void with_keys_in(loop::Builder& builder, const Range& block, const Range& keys,
                  const std::function<void(const KeySpan&)>& body) {
  const Range both = {builder.let(max(block.begin, keys.begin)),
                      builder.let(min(block.end, keys.end))};
  builder.when_less(both.begin, both.end, [&] {
    body({both, builder.let(both.end - both.begin), builder.let(both.begin - block.begin)});
  });
}

void copy_padded_row(KernelWriter& writer, const Expr& extent, int lanes, const loop::Address& to,
                     const std::function<Register(const Evaluator&, const Expr&)>& element) {
  loop::Builder& builder = writer.builder;
  for_each_vector_of(writer, extent, lanes, [&](const Expr& position, Evaluator& evaluator) {
    const Register x = builder.splat(element(evaluator, position), lanes);
    builder.store({to.buffer, to.offset + position},
                  in_existing_lanes(builder, evaluator.strip(), x, 0));
  });
}

}  // namespace plait::schedule::cpu
