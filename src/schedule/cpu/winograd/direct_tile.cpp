#include "schedule/cpu/winograd/direct_tile.hpp"

#include <array>

#include "ir/packed/winograd.hpp"
#include "schedule/emit/loops.hpp"

namespace plait::schedule::cpu {
namespace {

/// The sums in registers are for so many pixels, by so many vectors of features.
constexpr int direct_pixels = 4;
constexpr int direct_vectors = 2;

class DirectTile {
 public:
  DirectTile(int side, int lanes)
      : side_(side), size_(side + ir::winograd_taps - 1), lanes_(lanes) {}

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
    const Expr run = channels_ * ir::winograd_taps;
    std::array<std::array<Register, direct_vectors>, direct_pixels> sums;
    for (auto& of_pixel : sums) {
      for (Register& sum : of_pixel)
        sum = builder_.variable(builder_.literal(traits(DType::f32).zero, lanes_));
    }
    for_each_point(builder_, {ir::winograd_taps, run}, [&](const Index& tap) {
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
  Symbol top_ = Symbol::bounded("top");
  Symbol left_ = Symbol::bounded("left");
};

}  // namespace

loop::Routine direct_tile_routine(const std::string& name, int side, int lanes) {
  return DirectTile(side, lanes).emit(name);
}

}  // namespace plait::schedule::cpu
