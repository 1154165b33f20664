#include "schedule/cpu/winograd/winograd_guard.hpp"

#include <fmt/core.h>

#include <numeric>

#include "ir/packed/winograd.hpp"
#include "schedule/cpu/winograd/direct_tile.hpp"
#include "schedule/node_traits.hpp"

namespace plait::schedule::cpu {
namespace {

/// Between the largest window of a tile and the smallest but for zeros. A lower ratio would err
/// less, and send more tiles the slow way; in photographs, a trained network's stay below 10.
constexpr double most_window_ratio = 32;
/// The same, for the middle one of a window's three rows. It catches a huge pixel that all the
/// windows of a tile hold, which would spoil the outputs that give it little weight.
constexpr double most_middle_ratio = 1024;

/// The helper that examines a tile. Compiling it once for all layers keeps their kernels small.
///
/// It works on the bits of magnitudes, which are in the same order, with a lane for each column of
/// the tile's outputs.
class TileExaminer {
 public:
  explicit TileExaminer(int side) : side_(side) {}

  loop::Routine emit(const std::string& name) {
    const std::vector<Register> lines = rows_of_windows();
    const auto greater = [&](Register a, Register b) { return max(a, b); };
    const Register largest = builder_.reduce_lanes(
        BinaryOp::max, std::accumulate(lines.begin() + 1, lines.end(), lines.front(), greater));
    give_verdict(largest, least_windows(lines, largest));
    return {.kind = loop::Routine::Kind::helper,
            .name = name,
            .buffers = {verdict_, windows_, magnitudes_, limit_},
            .integers = {height_, width_, top_, left_, rows_, columns_},
            .body = builder_.finish()};
  }

 private:
  /// Over the tile's outputs. The last two pass over zeros.
  struct Least {
    Register any_window;
    Register window;
    Register middle_row;
  };

  /// For each row of the tile's inputs, the largest magnitude in that row of each window.
  std::vector<Register> rows_of_windows() {
    std::vector<Register> lines(side_ + ir::winograd_taps - 1);
    for (int row = 0; row < std::ssize(lines); ++row) {
      const auto pixels = [&](int shift) {
        const Expr column = left_ + lane_ + shift;
        const Register inside =
            both(is_within(builder_, top_ + row, height_), lanes_within(column, width_));
        return builder_.bitcast(
            builder_.load({magnitudes_, (top_ + row) * width_ + column}, side_, inside),
            DType::i32);
      };
      lines[row] = pixels(0);
      for (int shift = 1; shift < ir::winograd_taps; ++shift)
        lines[row] = max(lines[row], pixels(shift));
    }
    return lines;
  }

  /// Also stores each window's magnitude.
  Least least_windows(const std::vector<Register>& lines, Register largest) {
    Least least = {largest, largest, largest};
    for (int row = 0; row < side_; ++row) {
      const Register is_output =
          both(is_within(builder_, row, rows_), lanes_within(lane_, columns_));
      const auto counted = [&](Register x) { return builder_.select(is_output, x, largest); };
      const auto nonzero = [&](Register x) {
        return builder_.select(is_zero(x), largest, counted(x));
      };
      const Register upper = max(lines[row], lines[row + 1]);
      const Register window = max(upper, lines[row + 2]);
      const Register middle = max(min(lines[row], lines[row + 1]), min(upper, lines[row + 2]));
      builder_.store({windows_, row * side_ + lane_}, window);
      least = {min(least.any_window, counted(window)), min(least.window, nonzero(window)),
               min(least.middle_row, nonzero(middle))};
    }
    return least;
  }

  void give_verdict(Register largest, const Least& least) {
    const auto times = [&](Register bits, double ratio) {
      const Register x = builder_.bitcast(builder_.reduce_lanes(BinaryOp::min, bits), DType::f32);
      return builder_.binary(BinaryOp::mul, x, builder_.literal(x, ratio));
    };
    const Register allowed =
        min(min(times(least.window, most_window_ratio), times(least.middle_row, most_middle_ratio)),
            builder_.load({limit_, 0}));
    // A NaN on either side fails this too.
    const Register is_even =
        builder_.compare(CompareOp::less_equal, builder_.bitcast(largest, DType::f32), allowed);
    const Register is_uneven = builder_.unary(UnaryOp::bit_not, is_even);
    const Register has_zeros = is_zero(builder_.reduce_lanes(BinaryOp::min, least.any_window));
    builder_.store({verdict_, 0}, is_uneven);
    builder_.store({verdict_, 1}, builder_.binary(BinaryOp::bit_or, is_uneven, has_zeros));
  }

  Register max(Register a, Register b) { return builder_.binary(BinaryOp::max, a, b); }
  Register min(Register a, Register b) { return builder_.binary(BinaryOp::min, a, b); }
  Register both(Register a, Register b) { return builder_.binary(BinaryOp::bit_and, a, b); }
  Register is_zero(Register x) {
    return builder_.compare(CompareOp::equal, x, builder_.literal(x, 0));
  }

  Register lanes_within(const Expr& position, const Expr& extent) {
    const Register positions = builder_.bitcast(builder_.index(position, side_), DType::u64);
    return builder_.compare(CompareOp::less, positions,
                            builder_.bitcast(builder_.index(extent), DType::u64));
  }

  int side_;
  loop::Builder builder_;
  Expr lane_ = builder_.lanes(side_);
  /// The two members of a `WinogradGuard::Verdict`.
  loop::Buffer verdict_ = builder_.new_buffer(DType::boolean);
  loop::Buffer windows_ = builder_.new_buffer(DType::i32);
  loop::Buffer magnitudes_ = builder_.new_buffer(DType::f32);
  loop::Buffer limit_ = builder_.new_buffer(DType::f32);
  Symbol height_ = Symbol::extent("height");
  Symbol width_ = Symbol::extent("width");
  /// Of the tile's first input, which may be in the padding.
  Symbol top_ = Symbol::bounded("top");
  Symbol left_ = Symbol::bounded("left");
  /// The outputs from the tile's first to the image's edge.
  Symbol rows_ = Symbol::extent("rows");
  Symbol columns_ = Symbol::extent("columns");
};

ir::WinogradOutput operands_of(const KernelWriter& writer) {
  return ir::winograd_output_operands(writer.kernel.anchor.value());
}

}  // namespace

BorderedImage::BorderedImage(const Value& padded)
    : image(without_border(padded)),
      before(image == padded ? Shape(padded.rank(), 0) : padded.as<ir::Pad>()->before) {}

WinogradGuard::WinogradGuard(KernelWriter& writer, int side)
    : writer_(writer),
      builder_(writer.builder),
      side_(side),
      outputs_(writer.kernel.anchor.value().shape()),
      input_(operands_of(writer).image),
      magnitudes_(operands_of(writer).magnitudes),
      weights_(operands_of(writer).weights),
      limit_(operands_of(writer).limit),
      inputs_(writer.scratch(DType::f32, weights_.shape()[2] * (side + 2) * (side + 2))),
      results_(writer.scratch(DType::f32, outputs_[3] * side * side)),
      windows_(writer.scratch(DType::i32, Expr(side) * side)),
      verdict_(writer.scratch(DType::boolean, 2)) {}

WinogradGuard::Verdict WinogradGuard::examine(const Index& tile) const {
  const std::string name = fmt::format("examine_tile_{}", side_);
  const int routine = writer_.library.helper(name, [&] { return TileExaminer(side_).emit(name); });
  const Shape& shape = magnitudes_.image.shape();
  const Expr row = tile[1] * side_;
  const Expr column = tile[2] * side_;
  builder_.emit(
      loop::Call{routine,
                 {{verdict_, 0},
                  {windows_, 0},
                  writer_.address_of(magnitudes_.image, {tile[0], 0, 0, 0}),
                  writer_.address_of(limit_, {})},
                 {shape[1], shape[2], row - magnitudes_.before[1], column - magnitudes_.before[2],
                  outputs_[1] - row, outputs_[2] - column}});
  const Verdict verdict = {builder_.load({verdict_, 0}), builder_.load({verdict_, 1})};
  builder_.when(verdict.is_uneven, [&] { convolve(tile); });
  return verdict;
}

std::vector<Register> WinogradGuard::corrected(Evaluator& evaluator, const Verdict& verdict,
                                               const Expr& row, const Expr& feature,
                                               std::vector<Register> outputs) const {
  for (Register& output : outputs) output = builder_.variable(output);
  builder_.when(verdict.needs_correction, [&] {
    for (int column = 0; column < side_; ++column) {
      const Register output = outputs[column];
      const Expr pixel = row * side_ + column;
      const Register window = builder_.load({windows_, pixel});
      const Register is_zero =
          builder_.compare(CompareOp::equal, window, builder_.literal(window, 0));
      const Register direct = evaluator.load({results_, pixel * outputs_[3] + feature});
      builder_.assign(
          output, builder_.select(verdict.is_uneven, direct,
                                  builder_.select(is_zero, builder_.literal(output, 0), output)));
    }
  });
  return outputs;
}

void WinogradGuard::convolve(const Index& tile) const {
  const std::string name = fmt::format("direct_tile_{}", side_);
  const int lanes = writer_.library.target().lanes(DType::f32);
  const int routine =
      writer_.library.helper(name, [&] { return direct_tile_routine(name, side_, lanes); });
  const Shape& shape = input_.image.shape();
  builder_.emit(
      loop::Call{routine,
                 {{results_, 0},
                  {inputs_, 0},
                  writer_.address_of(input_.image, {tile[0], 0, 0, 0}),
                  writer_.address_of(weights_, {0, 0, 0, 0})},
                 {shape[1], shape[2], shape[3], outputs_[3], tile[1] * side_ - input_.before[1],
                  tile[2] * side_ - input_.before[2]}});
}

}  // namespace plait::schedule::cpu
