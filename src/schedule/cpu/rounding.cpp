#include "schedule/cpu/rounding.hpp"

#include <fmt/core.h>

#include <bit>
#include <limits>
#include <numeric>

namespace plait::schedule::cpu {
namespace {

/// On every target, so that a norm has the same bits on all.
constexpr std::int64_t rounding_lanes = 16;
/// A smaller sum of squares in f32 may have lost terms to underflow.
constexpr double least_exact_squares = 0x1p-80;

/// The helper. It computes what the body of `ir::round_blocks` does, but for the last bits of a
/// norm.
class BlockRounder {
 public:
  explicit BlockRounder(const ir::Rounding& rounding)
      : rounding_(rounding),
        lanes_(static_cast<int>(std::gcd(rounding.block_size, rounding_lanes))),
        vectors_(rounding.block_size / lanes_) {}

  loop::Routine emit(std::string name) {
    lane_ = builder_.lanes(lanes_);
    builder_.repeat(blocks_, [&](const Expr& block) {
      const Register scale =
          rounding_.dtype == DType::i16 ? scale_by_norm(block) : scale_by_largest(block);
      builder_.store({scales_, block}, scale);
      store_codes(block, builder_.binary(BinaryOp::div, builder_.literal(scale, 1), scale));
    });
    std::vector<loop::Buffer> buffers = {source_, codes_, scales_};
    if (rounding_.has_totals) buffers.push_back(totals_);
    return {.kind = loop::Routine::Kind::helper,
            .name = std::move(name),
            .buffers = std::move(buffers),
            .integers = {blocks_},
            .body = builder_.finish()};
  }

 private:
  /// Nearly always f32 holds the squares. For zeros and for extremes, they are summed again in f64.
  Register scale_by_norm(const Expr& block) {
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
      builder_.assign(scale, normal_or_nan(builder_.cast(with(BinaryOp::div, norm, ir::left_norm),
                                                         DType::f32)));
    });
    return scale;
  }

  Register add_squares(Register sums, const Expr& block, const Expr& vector) {
    const Register x =
        builder_.cast(builder_.load(place(source_, block, vector), lanes_), sums.dtype);
    return builder_.multiply_add(x, x, sums);
  }

  /// As integers, the bits of magnitudes are in the same order, with NaN last.
  Register scale_by_largest(const Expr& block) {
    Register largest = builder_.literal(traits(DType::i32).zero, lanes_);
    for (int i = 0; i < vectors_; ++i) {
      const Register x = builder_.load(place(source_, block, i), lanes_);
      largest = builder_.binary(BinaryOp::max, largest,
                                builder_.bitcast(builder_.unary(UnaryOp::abs, x), DType::i32));
    }
    largest = builder_.bitcast(builder_.reduce_lanes(BinaryOp::max, largest), DType::f32);
    return normal_or_nan(with(BinaryOp::div, largest, ir::largest_byte));
  }

  Register normal_or_nan(Register scale) {
    const Register least = builder_.literal(scale, std::numeric_limits<float>::min());
    const Register normal =
        builder_.select(builder_.compare(CompareOp::greater, scale, least), scale, least);
    return builder_.multiply_add(scale, builder_.literal(scale, 0), normal);
  }

  void store_codes(const Expr& block, Register factor) {
    const Register total = builder_.variable(builder_.literal(traits(DType::i32).zero, lanes_));
    const int unroll = vectors_ % 2 == 0 ? 2 : 1;
    builder_.repeat(vectors_ / unroll, [&](const Expr& iteration) {
      for (int i = 0; i < unroll; ++i) {
        const Expr vector = iteration * unroll + i;
        Register x = builder_.load(place(source_, block, vector), lanes_);
        x = with(BinaryOp::add, builder_.binary(BinaryOp::mul, x, factor), ir::rounding_offset);
        x = builder_.bitcast(x, DType::i32);
        builder_.store(place(codes_, block, vector), builder_.cast(x, rounding_.dtype));
        if (!rounding_.has_totals) continue;
        const Register code =
            with(BinaryOp::sub, x, std::bit_cast<std::int32_t>(ir::rounding_offset));
        builder_.assign(total, builder_.binary(BinaryOp::add, total, code));
      }
    });
    if (rounding_.has_totals) {
      builder_.store({totals_, block}, builder_.reduce_lanes(BinaryOp::add, total));
    }
  }

  [[nodiscard]] loop::Address place(loop::Buffer buffer, const Expr& block,
                                    const Expr& vector) const {
    return {buffer, block * rounding_.block_size + vector * lanes_ + lane_};
  }

  Register with(BinaryOp op, Register x, double y) {
    return builder_.binary(op, x, builder_.literal(x, y));
  }

  ir::Rounding rounding_;
  int lanes_;
  /// Of a block.
  std::int64_t vectors_;
  loop::Builder builder_;
  Expr lane_;

  loop::Buffer source_ = builder_.new_buffer(DType::f32);
  loop::Buffer codes_ = builder_.new_buffer(rounding_.dtype);
  loop::Buffer scales_ = builder_.new_buffer(DType::f32);
  loop::Buffer totals_ = builder_.new_buffer(DType::i32);
  Symbol blocks_ = Symbol::extent("blocks");
};

}  // namespace

void round_blocks(KernelWriter& writer, const ir::Rounding& rounding, const loop::Address& source,
                  const std::vector<loop::Address>& results, const Expr& blocks) {
  const std::string name =
      fmt::format("round_{}_to_{}{}", rounding.block_size, to_string(rounding.dtype),
                  rounding.has_totals ? "_with_totals" : "");
  const int routine =
      writer.library.helper(name, [&] { return BlockRounder(rounding).emit(name); });
  writer.builder.emit(loop::Call{routine, ir::joined({source}, results), {blocks}});
}

RoundingEpilogue::RoundingEpilogue(KernelWriter& writer, const Expr& elements)
    : writer_(writer), rounding_(ir::Rounding::of(*writer.kernel.root.node)) {
  if (rounding_) stage_ = writer.scratch(DType::f32, elements);
}

Evaluator RoundingEpilogue::staging(Evaluator evaluator, const Expr& place) const {
  if (rounding_) evaluator.stage_root_at({stage_, place});
  return evaluator;
}

void RoundingEpilogue::finish(const Expr& place, const Index& index, const Expr& count) const {
  if (!rounding_) return;
  const Value& codes = writer_.kernel.root;
  const Expr first_block = floor_div(flatten(codes.shape(), index), rounding_->block_size);
  std::vector<loop::Address> results = {writer_.address_of(codes, index)};
  for (const Value& table : ir::rest_of(results_of(codes.node), 1)) {
    results.push_back({writer_.address_of(table, Index(table.rank())).buffer, first_block});
  }
  round_blocks(writer_, *rounding_, {stage_, place}, results,
               floor_div(count, rounding_->block_size));
}

}  // namespace plait::schedule::cpu
