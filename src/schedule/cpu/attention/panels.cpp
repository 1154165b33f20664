#include "schedule/cpu/attention/panels.hpp"

#include "target/tile.hpp"

namespace plait::schedule::cpu {
namespace {

/// Wider panels would be half empty for short sequences.
constexpr std::int64_t widest_panel = 32;
/// Enough independent sums for a panel of one vector.
constexpr int tall_tile_rows = 8;
constexpr int least_tile_rows = 4;

int tile_height(const Target& target, int columns) {
  const int vectors = columns / target.lanes(DType::f32);
  const bool has_room = (tall_tile_rows + 2) * vectors <= target.vector_registers;
  return has_room ? tall_tile_rows : tile_rows;
}

}  // namespace

int Panels::size_for(const Target& target) { return panel_width(target, DType::f32, widest_panel); }

Panels::Panels(KernelWriter& writer)
    : size(size_for(writer.library.target())),
      lanes(size / 2),
      height(tile_height(writer.library.target(), size)),
      writer_(writer),
      builder_(writer.builder),
      lane_in_panel_(builder_.lanes(size)),
      lane_in_vector_(builder_.lanes(lanes)) {}

int Panels::height_for(const Expr& rows) const {
  // Loading the panel costs a tile about as much as half a row.
  const auto cost = [&](int tile) { return (likely(rows) + tile - 1) / tile * (2 * tile + 1); };
  int best = height;
  for (int tile = height - 1; tile >= least_tile_rows; --tile) {
    if (cost(tile) < cost(best)) best = tile;
  }
  return best;
}

loop::Buffer Panels::allocate(DType dtype, const Expr& rows) const {
  return writer_.scratch(dtype, rows * size);
}

loop::Buffer Panels::allocate_for_each(DType dtype, const Expr& rows) const {
  return allocate(dtype, rows * most_in_a_task);
}

Register Panels::load(loop::Buffer panels, const Expr& row, int columns) const {
  return builder_.load({panels, row * size + lane(columns)}, columns);
}

void Panels::store(loop::Buffer panels, const Expr& row, Register x) const {
  builder_.store({panels, row * size + lane(x.lanes)}, x);
}

const Symbol& Panels::lane(int columns) const {
  return columns == size ? lane_in_panel_ : lane_in_vector_;
}

void Panels::multiply_tile(const TileRows& left, int rows, loop::Buffer panels,
                           const Expr& first_row, int columns, const Expr& steps,
                           const std::function<void(int, Register)>& finish) const {
  multiply_in_registers(builder_, left, {{panels, first_row * size}, size},
                        {rows, columns / lanes, lanes}, steps, finish);
}

void multiply_in_registers(loop::Builder& builder, const TileRows& left, const StridedRows& right,
                           const TileShape& tile, const Expr& steps,
                           const std::function<void(int, Register)>& finish) {
  const DType dtype = right.start.buffer.dtype;
  const loop::Buffer elements = builder.alias(dtype, left.start);
  const loop::Buffer panel = builder.alias(dtype, right.start);
  const Symbol lane = builder.lanes(tile.lanes);
  std::vector<std::vector<Register>> sums(tile.rows, std::vector<Register>(tile.vectors));
  for (auto& row : sums) {
    for (Register& sum : row)
      sum = builder.variable(builder.literal(traits(dtype).zero, tile.lanes));
  }
  builder.repeat(steps, [&](const Expr& step) {
    std::vector<Register> columns(tile.vectors);
    for (int i = 0; i < tile.vectors; ++i) {
      columns[i] =
          builder.load({panel, step * right.stride + Expr(i) * tile.lanes + lane}, tile.lanes);
    }
    for (int row = 0; row < tile.rows; ++row) {
      const Register element =
          builder.load({elements, left.row_stride * row + step * left.step_stride}, tile.lanes);
      for (int i = 0; i < tile.vectors; ++i) {
        const Register sum = sums[row][i];
        builder.assign(sum, dtype == DType::f32
                                ? builder.multiply_add(element, columns[i], sum)
                                : builder.dot({DType::i16}, sum, element, columns[i]));
      }
    }
  });
  for (int row = 0; row < tile.rows; ++row) {
    finish(row, tile.vectors == 1 ? sums[row][0] : join_lanes(builder, sums[row][0], sums[row][1]));
  }
}

}  // namespace plait::schedule::cpu
