#include "schedule/cpu/winograd/direct_tile.hpp"

#include <fmt/format.h>

#include <array>

#include "schedule/cpu/winograd/line_transform.hpp"

namespace plait::schedule::cpu {
namespace {

/// The sums in registers are for so many pixels, by so many vectors of features.
constexpr int direct_pixels = 4;
constexpr int direct_vectors = 2;

class DirectTile {
 public:
  explicit DirectTile(int lanes) : lanes_(lanes) {}

  loop::Routine emit(const std::string& name) {
    builder_.repeat(ceil_div(end_ - begin_, Expr(direct_vectors) * lanes_), [&](const Expr& block) {
      // The last vector overlaps the one before it, so that none is partial.
      std::array<Expr, direct_vectors> features;
      for (int j = 0; j < direct_vectors; ++j) {
        const Expr first = begin_ + (block * direct_vectors + j) * lanes_;
        features[j] = builder_.let(min(first, end_ - lanes_)) + builder_.lanes(lanes_);
      }
      builder_.repeat(floor_div(rows_ * columns_, direct_pixels),
                      [&](const Expr& group) { convolve(group * direct_pixels, features); });
    });
    return {.kind = loop::Routine::Kind::helper,
            .name = name,
            .buffers = {results_, inputs_, weights_},
            .integers = {rows_, columns_, planes_, row_taps_, column_taps_, channels_, features_,
                         begin_, end_, stride_},
            .body = builder_.finish()};
  }

 private:
  /// A row of a window is one stretch of memory, in the inputs as in the weights.
  void convolve(const Expr& first_pixel, const std::array<Expr, direct_vectors>& features) {
    const Expr width = builder_.let((columns_ + column_taps_ - 1) * channels_);
    const Expr length = builder_.let(channels_ * column_taps_);
    std::array<Expr, direct_pixels> windows;
    std::array<std::array<Register, direct_vectors>, direct_pixels> sums;
    for (int i = 0; i < direct_pixels; ++i) {
      windows[i] = builder_.let(floor_div(first_pixel + i, columns_) * width +
                                mod(first_pixel + i, columns_) * channels_);
      for (Register& sum : sums[i]) {
        sum = builder_.variable(builder_.literal(traits(DType::f32).zero, lanes_));
      }
    }
    for_each_point(builder_, {planes_, row_taps_}, [&](const Index& tap) {
      const Expr input = builder_.let((tap[0] * (rows_ + row_taps_ - 1) + tap[1]) * width);
      const Expr weight = builder_.let((tap[0] * row_taps_ + tap[1]) * length * features_);
      builder_.repeat(length, [&](const Expr& k) {
        std::array<Register, direct_vectors> weights;
        for (int j = 0; j < direct_vectors; ++j) {
          weights[j] = builder_.load({weights_, weight + k * features_ + features[j]}, lanes_);
        }
        for (int i = 0; i < direct_pixels; ++i) {
          const Register x = builder_.load({inputs_, input + windows[i] + k});
          for (int j = 0; j < direct_vectors; ++j) {
            builder_.assign(sums[i][j], builder_.multiply_add(x, weights[j], sums[i][j]));
          }
        }
      });
    });
    for (int i = 0; i < direct_pixels; ++i) {
      for (int j = 0; j < direct_vectors; ++j) {
        builder_.store({results_, (first_pixel + i) * stride_ + features[j]}, sums[i][j]);
      }
    }
  }

  int lanes_;
  loop::Builder builder_;
  loop::Buffer results_ = builder_.new_buffer(DType::f32);
  loop::Buffer inputs_ = builder_.new_buffer(DType::f32);
  loop::Buffer weights_ = builder_.new_buffer(DType::f32);
  /// Of the outputs.
  Symbol rows_ = Symbol::extent("rows");
  Symbol columns_ = Symbol::bounded("columns", {.lowest = 1});
  Symbol planes_ = Symbol::extent("planes");
  Symbol row_taps_ = Symbol::extent("row_taps");
  Symbol column_taps_ = Symbol::extent("column_taps");
  Symbol channels_ = Symbol::extent("channels");
  Symbol features_ = Symbol::extent("features");
  Symbol begin_ = Symbol::extent("begin");
  Symbol end_ = Symbol::extent("end");
  Symbol stride_ = Symbol::extent("stride");
};

}  // namespace

void convolve_tile(KernelWriter& writer, const TileShape& shape, loop::Buffer inputs,
                   const Value& weights, const Range& features, loop::Buffer results,
                   const Expr& stride) {
  const Shape& extents = weights.shape();
  const int lanes = lanes_within(writer.library.target(), extents.back());
  const std::string name = fmt::format("direct_tile_in_{}", lanes);
  const int routine = writer.library.helper(name, [&] { return DirectTile(lanes).emit(name); });
  writer.builder.emit(loop::Call{
      routine,
      {{results, 0}, {inputs, 0}, writer.address_of(weights, Index(weights.rank()))},
      {shape.rows.side, shape.columns.side, shape.planes(), shape.rows.kernel, shape.columns.kernel,
       extents.end()[-2], extents.back(), features.begin, features.end, stride}});
}

}  // namespace plait::schedule::cpu
