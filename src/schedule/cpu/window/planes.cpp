// A pool or a convolution of few channels to a group, on planes. For each tile it stages the
// inputs, totals the windows of a few vectors of outputs at a time, and runs the epilogue over
// those.
//
// Loads along the width are not aligned, and cost as much as two multiply-adds. So those vectors
// lie below one another, where the taps of a column of the kernel share their loads. A large pool
// goes down the columns first, and then along the rows of that.

#include "ir/packed/planes.hpp"

#include <algorithm>
#include <map>

#include "schedule/cpu/generators.hpp"
#include "schedule/cpu/tasks.hpp"
#include "schedule/cpu/window/plane_stage.hpp"
#include "schedule/cpu/window/totals.hpp"

namespace plait::schedule::cpu {
namespace {

/// With fewer rows, the totals lie side by side, to have enough that are independent.
constexpr std::int64_t least_stacked_rows = 4;
/// Of inputs along a row of a tile. Wider tiles have fewer rows, and stage more of them twice.
constexpr std::int64_t most_tile_vectors = 16;
/// Up to this many, a pool's taps cost less than a second pass.
constexpr std::int64_t most_unseparated_taps = 9;

class PlanesEmitter {
 public:
  explicit PlanesEmitter(KernelWriter& writer)
      : writer_(writer),
        builder_(writer.builder),
        anchor_(writer.kernel.anchor.value()),
        node_(*ir::planar_window(anchor_)),
        window_(*window_of(node_.op())),
        outer_(window_.begin(), window_.end() - std::min<std::ptrdiff_t>(std::ssize(window_), 2)),
        down_(window_.size() > 1 ? window_.end()[-2] : ir::WindowAxis()),
        across_(window_.back()),
        form_(TotalForm::of(node_)),
        dtype_(form_.dtype()),
        lanes_(writer.library.target().lanes(dtype_)),
        height_(window_.size() > 1 ? anchor_.shape().end()[-2] : 1),
        width_(anchor_.shape().back()),
        groups_(is_conv() ? Expr(node_.as<ir::Conv>()->groups) : anchor_.shape()[1]),
        sources_(shape_of_sources()),
        stacks_(likely(height_) >= least_stacked_rows),
        block_(even_part(stacks_ ? height_ : ceil_div(width_, lanes_), most_totals)),
        tile_vectors_(choose_tile_vectors()),
        tile_rows_(choose_tile_rows()),
        stage_(writer, down_, across_,
               {product(sources_).offset(), tile_rows_,
                std::clamp<std::int64_t>(width_.bounds().highest, 1, tile_columns())},
               form_),
        totals_(writer.scratch(dtype_, block_rows() * tile_columns())),
        columns_(writer.scratch(dtype_, is_separated() ? (block_ + 2) * stage_.row_pitch() : 0)) {}

  Expr emit() {
    const Shape planes = ir::joined(
        {anchor_.shape()[0], groups_},
        ir::pick(anchor_.shape(), ir::axis_range(2, 2 + static_cast<int>(outer_.size()))));
    const Shape grid = ir::joined(planes, {writer_.on_host(ceil_div(height_, tile_rows_)),
                                           writer_.on_host(ceil_div(width_, tile_columns()))});
    const Expr outputs = min(height_, tile_rows_) * min(width_, tile_columns());
    const Boxes boxes = share_out(writer_, grid, outputs * product(sources_) * across_.kernel);
    for_each_point(builder_, grid, boxes.ranges, [&](const Index& point) {
      const Expr top = point.end()[-2] * tile_rows_;
      const Expr left = point.back() * tile_columns();
      emit_tile({point.begin(), point.end() - 2},
                {top, builder_.let(min(height_ - top, tile_rows_)), left,
                 builder_.let(min(width_ - left, tile_columns()))});
    });
    return boxes.tasks;
  }

 private:
  [[nodiscard]] bool is_conv() const { return node_.as<ir::Conv>() != nullptr; }
  [[nodiscard]] std::int64_t block_rows() const { return stacks_ ? block_ : 1; }
  [[nodiscard]] std::int64_t block_vectors() const { return stacks_ ? 1 : block_; }
  [[nodiscard]] std::int64_t tile_columns() const { return tile_vectors_ * lanes_; }

  [[nodiscard]] bool is_separated() const {
    const std::int64_t lines = product(sources_).offset() * down_.kernel;
    return !is_conv() && stacks_ && across_.kernel > 1 &&
           lines * across_.kernel > most_unseparated_taps;
  }

  /// The planes that a window reads: its channels, and its taps on the axes before the last two.
  [[nodiscard]] Shape shape_of_sources() const {
    Shape shape = {is_conv() ? anchor_.operand(1).shape()[1] : 1};
    for (const ir::WindowAxis& axis : outer_) shape.push_back(axis.kernel);
    return shape;
  }

  // On both axes, a tile is no smaller than its windows' reach, or staging would be most of the
  // work.

  [[nodiscard]] std::int64_t choose_tile_vectors() const {
    const std::int64_t wanted = width_.constant() ? most_tile_vectors : most_tile_vectors / 2;
    const std::int64_t blocks = std::max(wanted, across_.reach() / lanes_) / across_.stride;
    return block_vectors() * even_part(ceil_div(width_, lanes_ * block_vectors()),
                                       std::max<std::int64_t>(blocks / (stacks_ ? 1 : 2), 1));
  }

  [[nodiscard]] std::int64_t choose_tile_rows() const {
    if (!stacks_) return 1;
    const std::int64_t row_bytes = (tile_columns() + lanes_) * across_.stride * byte_size(dtype_) *
                                   std::max<std::int64_t>(product(sources_).offset(), 1);
    const std::int64_t fitting = writer_.library.target().level1_bytes / 2 / row_bytes;
    const std::int64_t rows = std::max(fitting, 2 * down_.reach()) / down_.stride;
    return block_ * even_part(ceil_div(height_, block_), std::max<std::int64_t>(rows / block_, 1));
  }

  /// `place` has the batch, the group, and the output's positions on the axes before the last two.
  void emit_tile(const Index& place, const PlaneTile& tile) {
    const Expr blocks = ceil_div(tile.rows, block_rows());
    for_each_point(builder_, sources_, [&](const Index& source) {
      stage_source(place, source, {tile.top, blocks * block_rows(), tile.left, tile.columns});
    });
    const Expr features = is_conv() ? floor_div(anchor_.shape()[1], groups_) : 1;
    builder_.repeat(features, [&](const Expr& feature) {
      Index plane = place;
      plane[1] = place[1] * features + feature;
      builder_.repeat(blocks, [&](const Expr& block) {
        const Expr row = block * block_rows();
        if (is_separated()) total_columns(row, tile.columns);
        builder_.repeat(ceil_div(tile.columns, block_vectors() * lanes_), [&](const Expr& step) {
          const Expr column = step * block_vectors() * lanes_;
          const std::vector<Register> totals =
              is_separated() ? total_rows(column) : total_windows(plane[1], row, column);
          store_block(totals, {totals_, column}, stacks_ ? tile_columns() : lanes_);
        });
        finish_rows(plane,
                    {tile.top + row, min(tile.rows - row, block_rows()), tile.left, tile.columns});
      });
    });
  }

  void stage_source(const Index& place, const Index& source, const PlaneTile& tile) {
    Index plane = {place[0], place[1] * sources_[0] + source[0]};
    Expr exists = 1;
    for (std::size_t axis = 0; axis < outer_.size(); ++axis) {
      const ir::WindowAxis& window = outer_[axis];
      const Expr position = builder_.let(place[axis + 2] * window.stride +
                                         source[axis + 1] * window.dilation - window.before);
      exists = min(exists, min(position + 1, anchor_.operand(0).shape()[axis + 2] - position));
      plane.push_back(position);
    }
    stage_.fill(flatten(sources_, source), plane, builder_.let(max(exists, 0)), tile);
  }

  /// Those of the block whose corner is at `row` and `column` of the tile.
  std::vector<Register> total_windows(const Expr& feature, const Expr& row, const Expr& column) {
    const std::vector<Register> totals = new_totals();
    for_each_point(builder_, ir::joined(sources_, {across_.kernel}), [&](const Index& tap) {
      add_column(totals, ir::joined({feature}, tap), row, column + stage_.tap_across(tap.back()));
    });
    return totals;
  }

  /// The first pass of a separated pool, over all that is staged for a block of rows.
  void total_columns(const Expr& row, const Expr& columns) {
    for_each_point(builder_, {across_.stride, stage_.vectors_under(columns)}, [&](const Index& at) {
      const Expr place = at[0] * (stage_.row_pitch() / across_.stride) + at[1] * lanes_;
      const std::vector<Register> totals = new_totals();
      for_each_point(builder_, sources_, [&](const Index& source) {
        add_column(totals, ir::joined(ir::joined({0}, source), {0}), row, place);
      });
      store_block(totals, {columns_, place}, stage_.row_pitch());
    });
  }

  /// The second.
  std::vector<Register> total_rows(const Expr& column) {
    const std::vector<Register> totals = new_totals();
    builder_.repeat(across_.kernel, [&](const Expr& tap) {
      add_taps(totals, builder_.alias(dtype_, {columns_, column + stage_.tap_across(tap)}),
               stage_.row_pitch(), 1, {});
    });
    return totals;
  }

  std::vector<Register> new_totals() {
    const Register identity = builder_.literal(form_.identity(), lanes_);
    std::vector<Register> totals(block_);
    for (Register& total : totals) total = builder_.variable(identity);
    return totals;
  }

  void store_block(const std::vector<Register>& totals, const loop::Address& to,
                   std::int64_t pitch) {
    const Expr lane = builder_.lanes(lanes_);
    for (std::int64_t i = 0; i < block_; ++i) {
      builder_.store({to.buffer, to.offset + i * pitch + lane}, totals[i]);
    }
  }

  /// Adds one column of the kernel. `tap` has the feature, the source, and that column.
  void add_column(const std::vector<Register>& totals, const Index& tap, const Expr& row,
                  const Expr& place) {
    const Index plane = ir::first_of(tap, tap.size() - 1);
    const auto add_from = [&](const Expr& first, std::int64_t count) {
      std::vector<Register> weights;
      for (std::int64_t i = 0; is_conv() && i < count; ++i) {
        weights.push_back(weight_at(plane, first + i, tap.back()));
      }
      const loop::Buffer inputs =
          stage_.window_at(flatten(sources_, ir::rest_of(plane, 1)), row,
                           place + first * down_.dilation * stage_.row_pitch());
      add_taps(totals, inputs, stacks_ ? down_.stride * stage_.row_pitch() : lanes_, count,
               weights);
    };
    // The weights of so many taps stay in registers, beside the totals and one input.
    const std::int64_t together =
        std::min(down_.kernel, writer_.library.target().vector_registers - most_totals - 1);
    const std::int64_t rest = down_.kernel % together;
    builder_.repeat(down_.kernel / together,
                    [&](const Expr& part) { add_from(part * together, together); });
    if (rest > 0) add_from(down_.kernel - rest, rest);
  }

  Register weight_at(Index index, const Expr& row, const Expr& column) {
    if (window_.size() > 1) index.push_back(row);
    index.push_back(column);
    return builder_.cast(builder_.load(writer_.address_of(anchor_.operand(1), index)), dtype_);
  }

  /// Adds `count` taps that lie below one another. Each input is loaded once, and used at once.
  void add_taps(const std::vector<Register>& totals, const loop::Buffer& inputs,
                std::int64_t between_totals, std::int64_t count,
                const std::vector<Register>& weights) {
    std::map<std::int64_t, std::vector<std::pair<std::int64_t, Register>>> readers;
    for (std::int64_t tap = 0; tap < count; ++tap) {
      for (std::int64_t i = 0; i < block_; ++i) {
        readers[i * between_totals + tap * down_.dilation * stage_.row_pitch()].emplace_back(
            tap, totals[i]);
      }
    }
    const Expr lane = builder_.lanes(lanes_);
    for (const auto& [offset, uses] : readers) {
      const Register input = builder_.load({inputs, offset + lane}, lanes_);
      for (const auto& [tap, total] : uses) {
        builder_.assign(total, is_conv() ? builder_.multiply_add(input, weights[tap], total)
                                         : builder_.binary(form_.op, total, input));
      }
    }
  }

  void finish_rows(const Index& plane, const PlaneTile& rows) {
    const Expr first = floor_div(rows.left, lanes_);
    const Range vectors = {first, min(first + tile_vectors_, ceil_div(width_, lanes_))};
    builder_.repeat(rows.rows, [&](const Expr& row) {
      Index line = plane;
      if (window_.size() > 1) line.push_back(known_below(builder_, rows.top + row, height_));
      for_each_vector(
          builder_, width_, lanes_, vectors, [&](const Expr& column, const Strip& strip) {
            const Register total =
                builder_.load({totals_, row * tile_columns() + column - rows.left}, lanes_);
            Evaluator(writer_).within(strip).finish_anchor(
                ir::joined(line, {column}), form_.result(builder_, total, anchor_.dtype()));
          });
    });
  }

  KernelWriter& writer_;
  loop::Builder& builder_;
  Value anchor_;
  const ir::Node& node_;
  ir::Window window_;
  ir::Window outer_;  // The axes before the last two.
  FixedAxis down_;
  FixedAxis across_;
  TotalForm form_;
  DType dtype_;  // Of the totals.
  int lanes_;
  // Of the output.
  Expr height_;
  Expr width_;
  Expr groups_;
  Shape sources_;
  /// A block is so many vectors of outputs: below one another if it `stacks_`, or else side by
  /// side.
  bool stacks_;
  std::int64_t block_;
  std::int64_t tile_vectors_;
  std::int64_t tile_rows_;
  PlaneStage stage_;
  loop::Buffer totals_;
  loop::Buffer columns_;  // What lies between the passes of a separated pool.
};

}  // namespace

Expr emit_planes(KernelWriter& writer) { return PlanesEmitter(writer).emit(); }

}  // namespace plait::schedule::cpu
