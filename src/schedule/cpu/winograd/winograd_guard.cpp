#include "schedule/cpu/winograd/winograd_guard.hpp"

#include <fmt/format.h>

#include <map>

#include "schedule/cpu/winograd/direct_tile.hpp"
#include "schedule/cpu/winograd/line_transform.hpp"

namespace plait::schedule::cpu {
namespace {

/// Between the largest window of a tile and the smallest but for zeros. A lower ratio would err
/// less, and send more tiles the slow way; in photographs, a trained network's stay below 10.
constexpr double most_window_ratio = 32;
/// The same, for the second largest of a window's three parts, which for 3x3 are its rows. It
/// catches a huge pixel that all the windows of a tile hold, which would spoil the outputs that
/// give it little weight.
constexpr double most_middle_ratio = 1024;
constexpr int window_parts = 3;

/// The helper that examines a tile, and clears the outputs of windows of zeros.
///
/// It works on the bits of magnitudes, which are in the same order, with a lane for each column of
/// the tile's outputs.
class TileExaminer {
 public:
  TileExaminer(const TileShape& shape, int lanes)
      : shape_(shape), side_(shape.columns.side), lanes_(lanes) {}

  loop::Routine emit(const std::string& name) {
    const Register largest = largest_input();
    const Least least = least_windows(largest);
    builder_.store({is_uneven_, 0}, builder_.unary(UnaryOp::bit_not, is_even(largest, least)));
    builder_.when(is_zero(builder_.reduce_lanes(BinaryOp::min, least.any_window)),
                  [&] { clear_empty_windows(); });
    return {.kind = loop::Routine::Kind::helper,
            .name = name,
            .buffers = {is_uneven_, windows_, pixels_, magnitudes_, limit_},
            .integers = {rows_, columns_, features_, stride_},
            .body = builder_.finish()};
  }

 private:
  /// Over the tile's outputs. The last two pass over zeros.
  struct Least {
    Register any_window;
    Register window;
    Register middle_part;
  };

  Register largest_input() {
    const Expr lane = builder_.lanes(magnitudes_in_a_line);
    Register largest = builder_.literal(traits(DType::i32).zero, magnitudes_in_a_line);
    for (int line = 0; line < shape_.groups * shape_.rows.size(); ++line) {
      largest = max(largest, builder_.load({magnitudes_, Expr(line) * magnitudes_in_a_line + lane},
                                           magnitudes_in_a_line));
    }
    return builder_.reduce_lanes(BinaryOp::max, largest);
  }

  /// For the windows of one `row` of outputs, the largest magnitude in each part.
  std::vector<Register> parts_of_windows(int row) {
    const ir::TileAxis& rows = shape_.rows;
    const ir::TileAxis& columns = shape_.columns;
    std::map<int, Register> parts;
    for (int tap = 0; tap < shape_.planes() * rows.kernel * columns.kernel; ++tap) {
      const int across = tap % columns.kernel;
      const int down = tap / columns.kernel % rows.kernel;
      const int slot = tap / columns.kernel / rows.kernel + across / columns.taps;
      const Expr line = slot * rows.size() + row + down;
      const Register x = builder_.load(
          {magnitudes_, line * magnitudes_in_a_line + across % columns.taps + lane_}, side_);
      const int part = shape_.row_axis ? down * window_parts / rows.kernel
                                       : across * window_parts / columns.kernel;
      if (const auto [found, is_new] = parts.emplace(part, x); !is_new) {
        found->second = max(found->second, x);
      }
    }
    std::vector<Register> in_order;
    in_order.reserve(parts.size());
    for (const auto& [part, x] : parts) in_order.push_back(x);
    return in_order;
  }

  /// Also stores each window's magnitude.
  Least least_windows(Register largest) {
    Least least = {largest, largest, largest};
    std::vector<Register> windows;
    for (int row = 0; row < shape_.rows.side; ++row) {
      const Register is_output = builder_.binary(BinaryOp::bit_and, is_less(row, rows_, 1),
                                                 is_less(lane_, columns_, side_));
      const auto counted = [&](Register x) { return builder_.select(is_output, x, largest); };
      const auto nonzero = [&](Register x) {
        return builder_.select(is_zero(x), largest, counted(x));
      };
      const std::vector<Register> parts = parts_of_windows(row);
      Register window = max(parts[0], parts[1]);
      Register middle = min(parts[0], parts[1]);
      for (const Register& part : ir::rest_of(parts, 2)) {
        middle = max(middle, min(window, part));
        window = max(window, part);
      }
      windows.push_back(window);
      least = {min(least.any_window, counted(window)), min(least.window, nonzero(window)),
               min(least.middle_part, nonzero(middle))};
    }
    for (int row = 0; row < shape_.rows.side; ++row) {
      builder_.store({windows_, Expr(row) * side_ + lane_}, windows[row]);
    }
    return least;
  }

  Register is_even(Register largest, const Least& least) {
    const auto times = [&](Register bits, double ratio) {
      const Register x = builder_.bitcast(builder_.reduce_lanes(BinaryOp::min, bits), DType::f32);
      return builder_.binary(BinaryOp::mul, x, builder_.literal(x, ratio));
    };
    const Register allowed = min(
        min(times(least.window, most_window_ratio), times(least.middle_part, most_middle_ratio)),
        builder_.load({limit_, 0}));
    // A NaN on either side fails this too.
    return builder_.compare(CompareOp::less_equal, builder_.bitcast(largest, DType::f32), allowed);
  }

  void clear_empty_windows() {
    builder_.repeat(Expr(shape_.rows.side) * side_, [&](const Expr& pixel) {
      builder_.when(is_zero(builder_.load({windows_, pixel})), [&] {
        builder_.repeat(ceil_div(features_, lanes_), [&](const Expr& vector) {
          builder_.store({pixels_, pixel * stride_ + vector * lanes_ + builder_.lanes(lanes_)},
                         builder_.literal(traits(DType::f32).zero, lanes_));
        });
      });
    });
  }

  Register max(Register a, Register b) { return builder_.binary(BinaryOp::max, a, b); }
  Register min(Register a, Register b) { return builder_.binary(BinaryOp::min, a, b); }
  Register is_zero(Register x) {
    return builder_.compare(CompareOp::equal, x, builder_.literal(x, 0));
  }
  Register is_less(const Expr& a, const Expr& b, int lanes) {
    return builder_.compare(CompareOp::less, builder_.cast(builder_.index(a, lanes), DType::i32),
                            builder_.cast(builder_.index(b), DType::i32));
  }

  const TileShape& shape_;
  int side_;
  int lanes_;
  loop::Builder builder_;
  Expr lane_ = builder_.lanes(side_);
  loop::Buffer is_uneven_ = builder_.new_buffer(DType::boolean);
  loop::Buffer windows_ = builder_.new_buffer(DType::i32);
  loop::Buffer pixels_ = builder_.new_buffer(DType::f32);
  loop::Buffer magnitudes_ = builder_.new_buffer(DType::i32);
  loop::Buffer limit_ = builder_.new_buffer(DType::f32);
  /// As in `OutputTile`.
  Symbol rows_ = Symbol::bounded("rows");
  Symbol columns_ = Symbol::bounded("columns");
  Symbol features_ = Symbol::extent("features");
  Symbol stride_ = Symbol::extent("stride");
};

}  // namespace

WinogradGuard::WinogradGuard(KernelWriter& writer, const ir::WinogradLayer& layer,
                             const InputTiles& inputs)
    : writer_(writer),
      layer_(layer),
      inputs_(inputs),
      shape_(layer.tiling),
      rows_(shape_.rows.side + shape_.rows.kernel - 1),
      columns_(shape_.columns.side + shape_.columns.kernel - 1),
      covered_(writer.scratch(DType::f32,
                              layer.image.shape().back() * shape_.planes() * rows_ * columns_)),
      windows_(writer.scratch(DType::i32, Expr(shape_.rows.side) * shape_.columns.side)),
      is_uneven_(writer.scratch(DType::boolean, 1)) {}

void WinogradGuard::correct(const OutputTile& tile, const loop::Address& magnitudes) const {
  const std::string name =
      fmt::format("examine_{}x{}_of_{}x{}x{}", shape_.rows.side, shape_.columns.side,
                  shape_.planes(), shape_.rows.kernel, shape_.columns.kernel);
  const int lanes = writer_.library.target().lanes(DType::f32);
  const int routine =
      writer_.library.helper(name, [&] { return TileExaminer(shape_, lanes).emit(name); });
  loop::Builder& builder = writer_.builder;
  builder.emit(
      loop::Call{routine,
                 {{is_uneven_, 0},
                  {windows_, 0},
                  {tile.pixels, tile.features.begin},
                  magnitudes,
                  writer_.address_of(layer_.limit, {})},
                 {tile.rows, tile.columns, tile.features.end - tile.features.begin, tile.stride}});
  builder.when(builder.load({is_uneven_, 0}), [&] { convolve(tile); });
}

void WinogradGuard::convolve(const OutputTile& tile) const {
  writer_.builder.repeat(shape_.planes(), [&](const Expr& plane) {
    Index corner = tile.corner;
    if (const std::optional<int> axis = shape_.group_axis) {
      corner[*axis] = corner[*axis] + plane * layer_.tiling[*axis - 1].dilation;
    }
    inputs_.copy(corner, rows_, columns_,
                 {covered_, plane * rows_ * columns_ * layer_.image.shape().back()});
  });
  convolve_tile(writer_, shape_, covered_, layer_.weights, tile.features, tile.pixels, tile.stride);
}

}  // namespace plait::schedule::cpu
