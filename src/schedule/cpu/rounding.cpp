#include "schedule/cpu/rounding.hpp"

#include <fmt/format.h>

#include <bit>
#include <limits>
#include <numeric>

namespace plait::schedule::cpu {
namespace {

/// On every target, so that a norm has the same bits on all.
constexpr std::int64_t rounding_lanes = 16;

/// So many waiting elements repay a call, and take little of level 1.
constexpr std::int64_t elements_to_wait_for = 1024;

/// The helper. It computes what the body of `ir::round_blocks` does, but for the last bits of a
/// norm.
class BlockRounder {
 public:
  /// With a queue, as `RoundingEpilogue` keeps it. Otherwise the blocks are in order.
  BlockRounder(const ir::Rounding& rounding, bool has_queue)
      : rounding_(rounding),
        has_queue_(has_queue),
        lanes_(static_cast<int>(std::gcd(rounding.block_size, rounding_lanes))),
        vectors_(rounding.block_size / lanes_) {}

  loop::Routine emit(std::string name) {
    lane_ = builder_.lanes(lanes_);
    // Each half is a long chain of a few instructions. Apart, those of many blocks overlap.
    for_each_block([&](const Block& block) {
      builder_.store({scales_, block.number}, rounding_.dtype == DType::i16
                                                  ? scale_by_norm(block)
                                                  : scale_by_largest(block));
    });
    for_each_block([&](const Block& block) {
      const Register scale = builder_.load({scales_, block.number});
      store_codes(block, builder_.binary(BinaryOp::div, builder_.literal(scale, 1), scale));
    });
    std::vector<loop::Buffer> buffers = {source_, codes_, scales_};
    if (rounding_.has_totals) buffers.push_back(totals_);
    if (has_queue_) buffers.push_back(queue_);
    return {.kind = loop::Routine::Kind::helper,
            .name = std::move(name),
            .buffers = std::move(buffers),
            .integers = {blocks_},
            .body = builder_.finish()};
  }

 private:
  struct Block {
    /// In the source.
    Expr start;
    /// In the results.
    Expr number;
  };

  void for_each_block(const std::function<void(const Block&)>& body) {
    builder_.repeat(blocks_, [&](const Expr& i) {
      if (!has_queue_) return body({i * rounding_.block_size, i});
      const Symbol start = builder_.bind(builder_.load({queue_, 2 * i}));
      body({start, builder_.bind(builder_.load({queue_, 2 * i + 1}))});
    });
  }

  /// Nearly always f32 holds the squares. For zeros and for extremes, they are summed again in f64.
  Register scale_by_norm(const Block& block) {
    Register sums = builder_.literal(traits(DType::f32).zero, lanes_);
    for (int i = 0; i < vectors_; ++i) sums = add_squares(sums, block, i);
    const Register squares = builder_.reduce_lanes(BinaryOp::add, sums);
    const Register scale = builder_.variable(
        with(BinaryOp::mul, builder_.unary(UnaryOp::sqrt, squares), 1 / ir::left_norm));
    const auto compared = [&](CompareOp op, double limit) {
      return builder_.compare(op, squares, builder_.literal(squares, limit));
    };
    const Register is_exact =
        builder_.binary(BinaryOp::bit_and, compared(CompareOp::greater, least_exact_squares),
                        compared(CompareOp::less, std::numeric_limits<float>::max()));
    builder_.when(is_exact, nullptr, [&] {
      const Register wide = builder_.variable(builder_.literal(traits(DType::f64).zero, lanes_));
      builder_.repeat(vectors_,
                      [&](const Expr& i) { builder_.assign(wide, add_squares(wide, block, i)); });
      const Register norm =
          builder_.unary(UnaryOp::sqrt, builder_.reduce_lanes(BinaryOp::add, wide));
      builder_.assign(
          scale, normal_or_nan(builder_, builder_.cast(with(BinaryOp::div, norm, ir::left_norm),
                                                       DType::f32)));
    });
    return scale;
  }

  Register add_squares(Register sums, const Block& block, const Expr& vector) {
    const Register x = builder_.cast(load(block, vector), sums.dtype);
    return builder_.multiply_add(x, x, sums);
  }

  /// As integers, the bits of magnitudes are in the same order, with NaN last.
  Register scale_by_largest(const Block& block) {
    Register largest = builder_.literal(traits(DType::i32).zero, lanes_);
    for (int i = 0; i < vectors_; ++i) {
      const Register x = load(block, i);
      largest = builder_.binary(BinaryOp::max, largest,
                                builder_.bitcast(builder_.unary(UnaryOp::abs, x), DType::i32));
    }
    largest = builder_.bitcast(builder_.reduce_lanes(BinaryOp::max, largest), DType::f32);
    return normal_or_nan(builder_, with(BinaryOp::div, largest, ir::largest_byte));
  }

  void store_codes(const Block& block, Register factor) {
    const Register total = builder_.variable(builder_.literal(traits(DType::i32).zero, lanes_));
    const int unroll = vectors_ % 2 == 0 ? 2 : 1;
    builder_.repeat(vectors_ / unroll, [&](const Expr& iteration) {
      for (int i = 0; i < unroll; ++i) {
        const Expr vector = iteration * unroll + i;
        const Register x = rounded_bits(builder_, load(block, vector), factor);
        builder_.store({codes_, block.number * rounding_.block_size + vector * lanes_ + lane_},
                       builder_.cast(x, rounding_.dtype));
        if (!rounding_.has_totals) continue;
        const Register code =
            with(BinaryOp::sub, x, std::bit_cast<std::int32_t>(ir::rounding_offset));
        builder_.assign(total, builder_.binary(BinaryOp::add, total, code));
      }
    });
    if (rounding_.has_totals) {
      builder_.store({totals_, block.number}, builder_.reduce_lanes(BinaryOp::add, total));
    }
  }

  Register load(const Block& block, const Expr& vector) {
    return builder_.load({source_, block.start + vector * lanes_ + lane_}, lanes_);
  }

  Register with(BinaryOp op, Register x, double y) {
    return builder_.binary(op, x, builder_.literal(x, y));
  }

  ir::Rounding rounding_;
  bool has_queue_;
  int lanes_;
  /// Of a block.
  std::int64_t vectors_;
  loop::Builder builder_;
  Expr lane_;

  loop::Buffer source_ = builder_.new_buffer(DType::f32);
  loop::Buffer codes_ = builder_.new_buffer(rounding_.dtype);
  loop::Buffer scales_ = builder_.new_buffer(DType::f32);
  loop::Buffer totals_ = builder_.new_buffer(DType::i32);
  loop::Buffer queue_ = builder_.new_buffer(DType::i64);
  Symbol blocks_ = Symbol::extent("blocks");
};

int rounding_helper(KernelWriter& writer, const ir::Rounding& rounding, bool has_queue) {
  const std::string name =
      fmt::format("round_{}_to_{}{}{}", rounding.block_size, to_string(rounding.dtype),
                  rounding.has_totals ? "_with_totals" : "", has_queue ? "_from_queue" : "");
  return writer.library.helper(name, [&] { return BlockRounder(rounding, has_queue).emit(name); });
}

}  // namespace

Register normal_or_nan(loop::Builder& builder, Register scale) {
  const Register least = builder.literal(scale, std::numeric_limits<float>::min());
  const Register normal =
      builder.select(builder.compare(CompareOp::greater, scale, least), scale, least);
  return builder.multiply_add(scale, builder.literal(scale, 0), normal);
}

Register rounded_bits(loop::Builder& builder, Register x, Register factor) {
  const Register scaled = builder.binary(BinaryOp::mul, x, factor);
  return builder.bitcast(
      builder.binary(BinaryOp::add, scaled, builder.literal(scaled, ir::rounding_offset)),
      DType::i32);
}

void round_blocks(KernelWriter& writer, const ir::Rounding& rounding, const loop::Address& source,
                  const std::vector<loop::Address>& results, const Expr& blocks) {
  writer.builder.emit(loop::Call{
      rounding_helper(writer, rounding, false), ir::joined({source}, results), {blocks}});
}

RoundingEpilogue::RoundingEpilogue(KernelWriter& writer, const Expr& elements)
    : writer_(writer), rounding_(ir::Rounding::of(*writer.kernel.root.node)) {
  if (!rounding_) return;
  const Expr room = elements + elements_to_wait_for;
  stage_ = writer.scratch(DType::f32, room);
  queue_ = writer.scratch(DType::i64, 2 * floor_div(room, rounding_->block_size));
  origin_ = writer.builder.variable(writer.builder.index(0));
  waiting_ = writer.builder.variable(writer.builder.index(0));
}

Evaluator RoundingEpilogue::staging(Evaluator evaluator, const Expr& place) const {
  if (rounding_) evaluator.stage_root_at({stage_, place + writer_.builder.bind(origin_)});
  return evaluator;
}

void RoundingEpilogue::enqueue(const Expr& place, const Index& index, const Expr& count) const {
  if (!rounding_) return;
  loop::Builder& builder = writer_.builder;
  const std::int64_t size = rounding_->block_size;
  const Expr first = builder.let(floor_div(flatten(writer_.kernel.root.shape(), index), size));
  const Expr origin = builder.bind(origin_);
  const Expr waiting = builder.bind(waiting_);
  const Expr blocks = builder.let(floor_div(count, size));
  builder.repeat(blocks, [&](const Expr& i) {
    builder.store({queue_, 2 * (waiting + i)}, builder.index(origin + place + i * size));
    builder.store({queue_, 2 * (waiting + i) + 1}, builder.index(first + i));
  });
  builder.assign(waiting_, builder.index(waiting + blocks));
}

void RoundingEpilogue::advance(const Expr& end) const {
  if (!rounding_) return;
  loop::Builder& builder = writer_.builder;
  const Expr next =
      builder.bind(origin_, {.lowest = 0}) + ceil_div(end, rounding_lanes) * rounding_lanes;
  builder.when_less(
      next, elements_to_wait_for, [&] { builder.assign(origin_, builder.index(next)); },
      [&] { flush(); });
}

void RoundingEpilogue::flush() const {
  if (!rounding_) return;
  loop::Builder& builder = writer_.builder;
  std::vector<loop::Address> buffers = {{stage_, 0}};
  for (const Value& result : results_of(writer_.kernel.root.node)) {
    buffers.push_back(writer_.address_of(result, Index(result.rank())));
  }
  buffers.push_back({queue_, 0});
  builder.emit(
      loop::Call{rounding_helper(writer_, *rounding_, true), buffers, {builder.bind(waiting_)}});
  for (const Register& variable : {origin_, waiting_}) builder.assign(variable, builder.index(0));
}

}  // namespace plait::schedule::cpu
