// A group computes a tile of the result, and each of its items a block of that, in registers. The
// operands pass through local memory a step of the depth at a time. They are read through any
// views, so a convolution differs from a matrix product only in its indices.

#include <algorithm>

#include "schedule/gpu/generators.hpp"
#include "schedule/gpu/operand_tile.hpp"
#include "schedule/gpu/product_sums.hpp"

namespace plait::schedule::gpu {
namespace {

/// A step of the depth has this many bytes: two tiles then fit the 32 KB that every GPU has.
constexpr int step_bytes = 64;
/// A part of the depth with fewer steps would spend more on its sums than on making them.
constexpr std::int64_t least_part_steps = 8;
/// A longer run of multiply-adds in one register drifts.
constexpr std::int64_t longest_run = 1024;

/// How the items of a group lie over its tile.
struct Tiling {
  int items_down;
  int items_across;
  /// Of each item's block.
  int rows;
  int vectors;

  [[nodiscard]] int tile_rows() const { return items_down * rows; }
  [[nodiscard]] int tile_vectors() const { return items_across * vectors; }
  [[nodiscard]] int tile_columns() const { return tile_vectors() * vector_lanes; }

  /// A block is scattered in runs of four, so that neighbouring items read neighbouring memory.
  [[nodiscard]] Expr row_of(const Expr& item, const Expr& row) const {
    const int run = std::min(rows, vector_lanes);
    return (floor_div(row, run) * items_down + floor_div(item, items_across)) * run + mod(row, run);
  }
  [[nodiscard]] Expr vector_of(const Expr& item, const Expr& vector) const {
    return vector * items_across + mod(item, items_across);
  }

  [[nodiscard]] Shape grid(const ProductShape& shape) const {
    return {product(shape.batch), ceil_div(product(shape.rows), tile_rows()),
            ceil_div(shape.columns, tile_columns())};
  }
};

/// A block of 8x8 loads half as much for each multiply-add as one of 4x4, but makes a quarter of
/// the groups. Narrow results get narrow tiles.
Tiling choose_tiling(const ProductShape& shape, const GpuTarget& target) {
  int across = std::min(16, target.group_size / 4);
  while (across > 4 && shape.columns.bounds().highest <= across * vector_lanes / 2) across /= 2;
  Tiling tiling = {target.group_size / across, across, 4, 1};
  const Expr rows = product(shape.rows);
  while (tiling.rows > 1 && rows.bounds().highest <= tiling.tile_rows() / 2) tiling.rows /= 2;
  if (tiling.rows < 4 || across < 16 || byte_size(shape.value.dtype()) > 4) return tiling;

  for (const int vectors : {2, 1}) {
    const Tiling large = {tiling.items_down, across, 8, vectors};
    if (likely(rows) >= large.tile_rows() && likely(shape.columns) >= large.tile_columns() &&
        likely(product(large.grid(shape))) >= target.busy_groups()) {
      return large;
    }
  }
  return tiling;
}

/// All that the two launches must agree on.
struct ProductPlan {
  explicit ProductPlan(const Launcher& launcher)
      : shape(launcher.kernel.anchor.value()),
        left(launcher.new_writer(), shape, Factor::Side::left),
        right(launcher.new_writer(), shape, Factor::Side::right),
        rows(shape.rows),
        depth(shape.depth),
        dtype(widened(shape.value.dtype())),
        tiling(choose_tiling(shape, launcher.target)),
        depth_step(step_bytes / static_cast<int>(std::max(byte_size(dtype), sizeof(float)))),
        steps(ceil_div(depth.count(), depth_step)) {
    if (left.dense_own_axis) rows.make_innermost(*left.dense_own_axis);
    if (right.dense_depth_axis) depth.make_innermost(*right.dense_depth_axis);
    if (left.dense_depth_axis) depth.make_innermost(*left.dense_depth_axis);

    const Expr to_fill =
        floor_div(launcher.target.busy_groups(), max(product(tiling.grid(shape)), 1));
    parts = max(min(to_fill, floor_div(steps, least_part_steps)), 1);
    if (prove_less_equal(parts, 1)) parts = 1;
  }

  /// One part goes straight through the epilogue.
  [[nodiscard]] Expr copies() const { return parts * min(parts - 1, 1); }

  ProductShape shape;
  Factor left;
  Factor right;
  Walk rows;
  Walk depth;
  DType dtype;
  Tiling tiling;
  int depth_step;
  Expr steps;
  /// Into which the depth is cut.
  Expr parts;
};

class TileEmitter {
 public:
  TileEmitter(KernelWriter& writer, const ProductPlan& plan)
      : writer_(writer),
        builder_(writer.builder),
        plan_(plan),
        tiling_(plan.tiling),
        results_(writer, plan.shape, plan.rows, plan.copies()),
        parts_(writer.on_host(plan.parts)),
        item_(item_number(writer)) {}

  Expr emit() {
    Shape grid = ir::joined({parts_}, tiling_.grid(plan_.shape));
    for (Expr& extent : grid) extent = writer_.on_host(extent);
    const Index at = position_in(builder_, grid, group_number(writer_, product(grid)));
    tile_ = {at[0], at[1], at[2], at[3]};
    sums_ = new_block();
    if (plan_.steps != 0) go_through_depth();
    store_sums();
    return product(grid);
  }

 private:
  std::vector<Register> new_block() {
    std::vector<Register> block(static_cast<std::size_t>(tiling_.rows * tiling_.vectors));
    for (Register& sum : block)
      sum = builder_.variable(builder_.literal(traits(plan_.dtype).zero, vector_lanes));
    return block;
  }

  /// Each iteration fetches one step while it multiplies the one before.
  void go_through_depth() {
    const ProductShape& shape = plan_.shape;
    const Index batch = position_in(builder_, shape.batch, tile_.batch);
    OperandTile left(writer_, plan_.left, plan_.rows, plan_.depth,
                     {batch, tile_.row, tiling_.tile_rows(), plan_.depth_step}, item_, plan_.dtype);
    OperandTile right(writer_, plan_.right, Walk(shape.column_axes), plan_.depth,
                      {batch, tile_.column, tiling_.tile_columns(), plan_.depth_step}, item_,
                      plan_.dtype);
    const Expr steps = writer_.on_host(ceil_div(plan_.steps, plan_.parts));
    const Expr first = builder_.let(tile_.part * steps);
    const Expr end = builder_.let(min((first + steps) * plan_.depth_step, plan_.depth.count()));
    const bool is_long =
        is_float(plan_.dtype) && !prove_less_equal(plan_.depth.count(), longest_run);
    const std::vector<Register> totals = is_long ? new_block() : sums_;
    builder_.repeat(steps + 1, [&](const Expr& iteration) {
      left.fetch(first + iteration, end);
      right.fetch(first + iteration, end);
      builder_.when_less(0, iteration, [&] { multiply(left, right); });
      if (is_long) {
        builder_.when_less(mod(iteration, longest_run / plan_.depth_step), 1,
                           [&] { end_run(totals); });
      }
      builder_.emit(loop::Barrier{});
      left.put();
      right.put();
      builder_.emit(loop::Barrier{});
    });
    if (is_long) end_run(totals);
    sums_ = totals;
  }

  void end_run(const std::vector<Register>& totals) {
    for (std::size_t i = 0; i < sums_.size(); ++i) {
      builder_.assign(totals[i], builder_.binary(BinaryOp::add, totals[i], sums_[i]));
      builder_.assign(sums_[i], builder_.literal(sums_[i], 0));
    }
  }

  void multiply(const OperandTile& left, const OperandTile& right) {
    const Expr lane = builder_.lanes(vector_lanes);
    builder_.repeat(plan_.depth_step, [&](const Expr& depth) {
      std::vector<Register> columns(tiling_.vectors);
      for (int j = 0; j < tiling_.vectors; ++j) {
        const Expr column = tiling_.vector_of(item_, j) * vector_lanes + lane;
        columns[j] = builder_.load(right.at(depth, column), vector_lanes);
      }
      for (int i = 0; i < tiling_.rows; ++i) {
        const Register x = builder_.load(left.at(depth, tiling_.row_of(item_, i)));
        for (int j = 0; j < tiling_.vectors; ++j) {
          const Register sum = sums_[i * tiling_.vectors + j];
          builder_.assign(sum, builder_.multiply_add(x, columns[j], sum));
        }
      }
    });
  }

  /// Registers cannot be indexed, so they move up by one each iteration: the epilogue is written
  /// once.
  void store_sums() {
    const Shape limits = {plan_.rows.count(), results_.vectors()};
    builder_.repeat(std::ssize(sums_), [&](const Expr& i) {
      const Index at = {
          tile_.row * tiling_.tile_rows() + tiling_.row_of(item_, floor_div(i, tiling_.vectors)),
          tile_.column * tiling_.tile_vectors() +
              tiling_.vector_of(item_, mod(i, tiling_.vectors))};
      builder_.when_less(at[0], limits[0], [&] {
        builder_.when_less(at[1], limits[1], [&] {
          const ProductSums::Place place = {tile_.batch, known_below(builder_, at[0], limits[0]),
                                            known_below(builder_, at[1], limits[1])};
          builder_.when_less(
              1, parts_, [&] { results_.store(tile_.part, place, sums_.front()); },
              [&] { results_.finish(place, sums_.front()); });
        });
      });
      for (std::size_t j = 1; j < sums_.size(); ++j) builder_.assign(sums_[j - 1], sums_[j]);
    });
  }

  /// The running group's.
  struct Tile {
    Expr part;
    Expr batch;
    Expr row;
    Expr column;
  };

  KernelWriter& writer_;
  loop::Builder& builder_;
  const ProductPlan& plan_;
  const Tiling& tiling_;
  ProductSums results_;
  Expr parts_;
  Expr item_;
  Tile tile_;
  std::vector<Register> sums_;
};

}  // namespace

void add_product(Launcher& launcher) {
  const ProductPlan plan(launcher);
  launcher.add("product", [&](KernelWriter& writer) { return TileEmitter(writer, plan).emit(); });
  if (plan.parts == 1) return;
  launcher.add("epilogue", [&](KernelWriter& writer) {
    return ProductSums(writer, plan.shape, plan.rows, plan.copies()).emit_finishing();
  });
}

}  // namespace plait::schedule::gpu
