#include "schedule/cpu/winograd_guard.hpp"

#include <fmt/core.h>

#include <array>
#include <numeric>

#include "ir/winograd.hpp"
#include "schedule/node_traits.hpp"

namespace plait::schedule::cpu {
namespace {

/// Between the largest window of a tile and the smallest but for zeros. A lower ratio would err
/// less, and send more tiles the slow way; in photographs, a trained network's stay below 10.
constexpr double most_window_ratio = 32;
/// The same, for the middle one of a window's three rows. It catches a huge pixel that all the
/// windows of a tile hold, which would spoil the outputs that give it little weight.
constexpr double most_middle_ratio = 1024;
constexpr int window_side = 3;

/// The direct convolution sums in registers for so many pixels, by so many vectors of features.
constexpr int direct_pixels = 4;
constexpr int direct_vectors = 2;

/// The helper that convolves one tile. All the layers of a program share it.
class DirectTile {
 public:
  DirectTile(int side, int lanes) : side_(side), size_(side + window_side - 1), lanes_(lanes) {}

  loop::Routine emit(const std::string& name) {
    copy_inputs();
    const int width = direct_vectors * lanes_;
    builder_.repeat(ceil_div(features_, width), [&](const Expr& block) {
      // The last block overlaps the one before it, so that none is partial.
      const Expr feature = builder_.let(min(block * width, features_ - width));
      builder_.repeat(side_ * side_ / direct_pixels,
                      [&](const Expr& group) { convolve(group * direct_pixels, feature); });
    });
    return {.kind = loop::Routine::Kind::helper,
            .name = name,
            .buffers = {results_, inputs_, image_, weights_},
            .integers = {height_, width_, channels_, features_, top_, left_},
            .body = builder_.finish()};
  }

 private:
  void copy_inputs() {
    for_each_point(builder_, {size_, size_}, [&](const Index& at) {
      const Expr row = top_ + at[0];
      const Expr column = left_ + at[1];
      const Register inside = builder_.binary(BinaryOp::bit_and, is_within(builder_, row, height_),
                                              is_within(builder_, column, width_));
      builder_.repeat(ceil_div(channels_, lanes_), [&](const Expr& vector) {
        const Expr channel =
            builder_.let(min(vector * lanes_, channels_ - lanes_)) + builder_.lanes(lanes_);
        builder_.store(
            {inputs_, (at[0] * size_ + at[1]) * channels_ + channel},
            builder_.load({image_, (row * width_ + column) * channels_ + channel}, lanes_, inside));
      });
    });
  }

  /// A row of a window is one run of memory, in the inputs as in the weights.
  void convolve(const Expr& first_pixel, const Expr& first_feature) {
    const Expr feature = first_feature + builder_.lanes(lanes_);
    const Expr run = channels_ * window_side;
    std::array<std::array<Register, direct_vectors>, direct_pixels> sums;
    for (auto& of_pixel : sums) {
      for (Register& sum : of_pixel)
        sum = builder_.variable(builder_.literal(traits(DType::f32).zero, lanes_));
    }
    for_each_point(builder_, {window_side, run}, [&](const Index& tap) {
      std::array<Register, direct_vectors> weights;
      for (int j = 0; j < direct_vectors; ++j) {
        weights[j] = builder_.load(
            {weights_, (tap[0] * run + tap[1]) * features_ + feature + j * lanes_}, lanes_);
      }
      for (int i = 0; i < direct_pixels; ++i) {
        const Expr row = floor_div(first_pixel + i, side_) + tap[0];
        const Expr pixel = row * size_ + mod(first_pixel + i, side_);
        const Register x = builder_.load({inputs_, pixel * channels_ + tap[1]});
        for (int j = 0; j < direct_vectors; ++j)
          builder_.assign(sums[i][j], builder_.multiply_add(x, weights[j], sums[i][j]));
      }
    });
    for (int i = 0; i < direct_pixels; ++i) {
      for (int j = 0; j < direct_vectors; ++j)
        builder_.store({results_, (first_pixel + i) * features_ + feature + j * lanes_},
                       sums[i][j]);
    }
  }

  int side_;
  int size_;
  int lanes_;
  loop::Builder builder_;
  loop::Buffer results_ = builder_.new_buffer(DType::f32);
  loop::Buffer inputs_ = builder_.new_buffer(DType::f32);
  loop::Buffer image_ = builder_.new_buffer(DType::f32);
  loop::Buffer weights_ = builder_.new_buffer(DType::f32);
  Symbol height_ = Symbol::extent("height");
  Symbol width_ = Symbol::extent("width");
  Symbol channels_ = Symbol::extent("channels");
  Symbol features_ = Symbol::extent("features");
  /// Of the tile's first input, which may be in the padding.
  Symbol top_ = Symbol::bounded("top");
  Symbol left_ = Symbol::bounded("left");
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
      windows_(writer.scratch(DType::i32, Expr(side) * side)) {}

WinogradGuard::Verdict WinogradGuard::examine(const Index& tile, const Expr& rows) const {
  const auto max = [&](Register a, Register b) { return builder_.binary(BinaryOp::max, a, b); };
  const auto min = [&](Register a, Register b) { return builder_.binary(BinaryOp::min, a, b); };
  const std::vector<Register> lines = rows_of_windows(tile);
  const Register largest = builder_.reduce_lanes(
      BinaryOp::max, std::accumulate(lines.begin() + 1, lines.end(), lines.front(), max));
  const Register zero = builder_.literal(largest, 0);
  const Expr lane = builder_.lanes(side_);
  const Register is_column = builder_.compare(
      CompareOp::less, builder_.index(tile[2] * side_ + lane, side_), builder_.index(outputs_[2]));

  // The least over the tile's outputs: of the windows, and of those that are not zero.
  Register emptiest = largest;
  Register least_window = largest;
  Register least_middle = largest;
  for (int row = 0; row < side_; ++row) {
    const Register is_output =
        builder_.binary(BinaryOp::bit_and, is_column, is_within(builder_, row, rows));
    const auto counted = [&](Register x) { return builder_.select(is_output, x, largest); };
    const auto nonzero = [&](Register x) {
      return builder_.select(builder_.compare(CompareOp::equal, x, zero), largest, counted(x));
    };
    const Register upper = max(lines[row], lines[row + 1]);
    const Register window = max(upper, lines[row + 2]);
    const Register middle = max(min(lines[row], lines[row + 1]), min(upper, lines[row + 2]));
    builder_.store({windows_, row * side_ + lane}, window);
    emptiest = min(emptiest, counted(window));
    least_window = min(least_window, nonzero(window));
    least_middle = min(least_middle, nonzero(middle));
  }

  const auto times = [&](Register bits, double ratio) {
    const Register least = builder_.bitcast(builder_.reduce_lanes(BinaryOp::min, bits), DType::f32);
    return builder_.binary(BinaryOp::mul, least, builder_.literal(least, ratio));
  };
  const Register allowed =
      min(min(times(least_window, most_window_ratio), times(least_middle, most_middle_ratio)),
          builder_.load(writer_.address_of(limit_, {})));
  const Register is_uneven = builder_.unary(
      UnaryOp::bit_not,
      builder_.compare(CompareOp::less_equal, builder_.bitcast(largest, DType::f32), allowed));
  builder_.when(is_uneven, [&] { convolve(tile); });
  const Register has_zeros =
      builder_.compare(CompareOp::equal, builder_.reduce_lanes(BinaryOp::min, emptiest), zero);
  return {is_uneven, builder_.binary(BinaryOp::bit_or, is_uneven, has_zeros)};
}

Register WinogradGuard::corrected(Evaluator& evaluator, const Verdict& verdict, const Index& at,
                                  Register output) const {
  const Register result = builder_.variable(output);
  builder_.when(verdict.needs_correction, [&] {
    const Expr pixel = at[0] * side_ + at[1];
    const Register window = builder_.load({windows_, pixel});
    const Register is_zero =
        builder_.compare(CompareOp::equal, window, builder_.literal(window, 0));
    const Register direct = evaluator.load({results_, pixel * outputs_[3] + at[2]});
    builder_.assign(result,
                    builder_.select(verdict.is_uneven, direct,
                                    builder_.select(is_zero, builder_.literal(output, 0), output)));
  });
  return result;
}

/// For each row of the tile's inputs, a vector with a lane for each column of its outputs: the bits
/// of the largest magnitude in that row of the window.
std::vector<Register> WinogradGuard::rows_of_windows(const Index& tile) const {
  const Shape& shape = magnitudes_.image.shape();
  const Expr left = builder_.let(tile[2] * side_ - magnitudes_.before[2]) + builder_.lanes(side_);
  const Expr top = builder_.let(tile[1] * side_ - magnitudes_.before[1]);
  const auto as_unsigned = [&](const Expr& x, int lanes) {
    return builder_.bitcast(builder_.index(x, lanes), DType::u64);
  };
  const auto greatest_of_three = [&](const std::function<Register(int)>& element) {
    return builder_.binary(BinaryOp::max, builder_.binary(BinaryOp::max, element(0), element(1)),
                           element(2));
  };
  std::vector<Register> along_rows(side_ + window_side - 1);
  for (int row = 0; row < std::ssize(along_rows); ++row) {
    along_rows[row] = greatest_of_three([&](int shift) {
      const Register inside =
          builder_.binary(BinaryOp::bit_and, is_within(builder_, top + row, shape[1]),
                          builder_.compare(CompareOp::less, as_unsigned(left + shift, side_),
                                           as_unsigned(shape[2], 1)));
      const loop::Address pixels =
          writer_.address_of(magnitudes_.image, {tile[0], top + row, left + shift, 0});
      return builder_.bitcast(builder_.load(pixels, side_, inside), DType::i32);
    });
  }
  return along_rows;
}

void WinogradGuard::convolve(const Index& tile) const {
  const std::string name = fmt::format("direct_tile_{}", side_);
  const int lanes = writer_.library.target().lanes(DType::f32);
  const int routine =
      writer_.library.helper(name, [&] { return DirectTile(side_, lanes).emit(name); });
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
