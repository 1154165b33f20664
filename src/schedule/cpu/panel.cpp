#include "schedule/cpu/panel.hpp"

#include <fmt/core.h>

#include "base/memory.hpp"
#include "schedule/cpu/loops.hpp"

namespace plait::schedule::cpu {
namespace {

using loop::Buffer;

/// Steps for each trip of the innermost loop. Each trip prefetches one step's worth of the next
/// panel, so it is also the number of tiles that share that work.
constexpr int steps_per_trip = 4;

class PanelEmitter {
 public:
  /// With a stride that is known only at run time, each unrolled step would take a register for
  /// each row, so there is no unrolling.
  PanelEmitter(const PanelKind& kind, int lanes, std::optional<std::int64_t> stride)
      : kind_(kind),
        lanes_(lanes),
        vectors_(kind.wanted / lanes),
        known_stride_(stride),
        unroll_(stride ? steps_per_trip : 1) {}

  loop::Routine emit(std::string name) {
    lane_ = builder_.lanes(lanes_);
    // The rows are shared evenly among the tiles: a tile of one or two rows would wait on latency.
    const Expr tiles = builder_.let(ceil_div(rows_, kind_.height));
    const Expr least = builder_.let(floor_div(rows_, tiles));
    const Expr taller = builder_.let(mod(rows_, tiles));
    builder_.repeat(tiles, [&](const Expr& tile) {
      const Expr first = builder_.let(tile * least + min(tile, taller));
      const Expr height = builder_.let(least + min(max(taller - tile, 0), 1));
      dispatch(kind_.height, height, {first, builder_.let(mod(tile, unroll_))});
    });
    return {.kind = loop::Routine::Kind::helper,
            .name = std::move(name),
            .buffers = {left_, row_offsets_, run_offsets_, panel_, sums_},
            .integers = {rows_, runs_, length_, stride_, sums_stride_, accumulate_, ahead_},
            .body = builder_.finish()};
  }

 private:
  struct Tile {
    Expr first_row;
    /// Which part of the next panel it prefetches.
    Expr share;
  };
  /// A register for each vector of each row.
  using Sums = std::vector<std::vector<Register>>;

  /// Branches to the code for `height`, which is at most `most`.
  void dispatch(int most, const Expr& height, const Tile& tile) {
    if (most == 1) {
      emit_tile(1, tile);
      return;
    }
    builder_.when_less(
        most - 1, height, [&] { emit_tile(most, tile); },
        [&] { dispatch(most - 1, height, tile); });
  }

  void emit_tile(int height, const Tile& tile) {
    Sums sums(height);
    for (auto& row : sums) {
      for (int i = 0; i < vectors_; ++i) {
        row.push_back(builder_.variable(builder_.literal(traits(kind_.dtype).zero, lanes_)));
      }
    }
    builder_.repeat(runs_, [&](const Expr& run) { emit_run(sums, tile, run); });
    builder_.when_less(
        0, accumulate_, [&] { write_sums(sums, tile, true); },
        [&] { write_sums(sums, tile, false); });
  }

  void emit_run(const Sums& sums, const Tile& tile, const Expr& run) {
    const Symbol start = builder_.bind(builder_.load({run_offsets_, run}));
    std::vector<Buffer> rows;
    for (int row = 0; row < std::ssize(sums); ++row) {
      const Symbol offset = builder_.bind(builder_.load({row_offsets_, tile.first_row + row}));
      rows.push_back(builder_.alias(kind_.dtype, {left_, offset + start}));
    }
    const Buffer panel = builder_.alias(kind_.dtype, {panel_, run * length_ * kind_.width});
    const Expr trips = builder_.let(floor_div(length_, unroll_));
    const Buffer next =
        builder_.alias(kind_.dtype, {panel, ahead_ + tile.share * trips * kind_.width});

    builder_.repeat(trips, [&](const Expr& trip) {
      const auto line = static_cast<int>(buffer_alignment / byte_size(kind_.dtype));
      for (int column = 0; column < kind_.width && kind_.wanted <= kind_.width; column += line) {
        builder_.emit(loop::Prefetch{{next, trip * kind_.width + column}});
      }
      for (int i = 0; i < unroll_; ++i) emit_step(sums, rows, panel, trip * unroll_ + i);
    });
    builder_.repeat(trips * unroll_, length_,
                    [&](const Expr& step) { emit_step(sums, rows, panel, step); });
  }

  /// Adds the outer product of a column of the rows and a row of the panel.
  void emit_step(const Sums& sums, const std::vector<Buffer>& rows, Buffer panel,
                 const Expr& step) {
    std::vector<Register> right;
    right.reserve(vectors_);
    const int per_panel = kind_.width / lanes_;
    for (int i = 0; i < vectors_; ++i) {
      const Expr start = ahead_ * (i / per_panel) + step * kind_.width;
      right.push_back(builder_.load({panel, start + column(i % per_panel)}, lanes_));
    }
    for (std::size_t row = 0; row < rows.size(); ++row) {
      const Register left = builder_.load(
          {rows[row], step * (known_stride_ ? Expr(*known_stride_) : stride_)}, lanes_);
      for (int i = 0; i < vectors_; ++i) {
        builder_.assign(sums[row][i], builder_.multiply_add(left, right[i], sums[row][i]));
      }
    }
  }

  void write_sums(const Sums& sums, const Tile& tile, bool accumulate) {
    for (int row = 0; row < std::ssize(sums); ++row) {
      for (int i = 0; i < vectors_; ++i) {
        const loop::Address address = {sums_, (tile.first_row + row) * sums_stride_ + column(i)};
        const Register sum = sums[row][i];
        builder_.store(
            address,
            accumulate ? builder_.binary(BinaryOp::add, sum, builder_.load(address, lanes_)) : sum);
      }
    }
  }

  [[nodiscard]] Expr column(int vector) const { return lane_ + Expr(vector) * lanes_; }

  PanelKind kind_;
  int lanes_;
  int vectors_;
  std::optional<std::int64_t> known_stride_;
  int unroll_;
  loop::Builder builder_;
  Expr lane_;

  // The parameters, as `PanelCall` describes them.
  Buffer left_ = builder_.new_buffer(kind_.dtype);
  Buffer row_offsets_ = builder_.new_buffer(DType::i64);
  Buffer run_offsets_ = builder_.new_buffer(DType::i64);
  Buffer panel_ = builder_.new_buffer(kind_.dtype);
  Buffer sums_ = builder_.new_buffer(kind_.dtype);
  Symbol rows_ = Symbol::extent("rows");
  Symbol runs_ = Symbol::extent("runs");
  Symbol length_ = Symbol::extent("length");
  Symbol stride_ = Symbol::bounded("stride");
  Symbol sums_stride_ = Symbol::extent("sums_stride");
  Symbol accumulate_ = Symbol::extent("accumulate");
  Symbol ahead_ = Symbol::bounded("ahead");
};

}  // namespace

void multiply_panel(KernelWriter& writer, const PanelKind& kind, const PanelCall& call) {
  const std::optional<std::int64_t> stride = call.stride.constant();
  const std::string name =
      fmt::format("panel_{}_{}x{}_of_{}_by_{}", to_string(kind.dtype), kind.height, kind.wanted,
                  kind.width, stride ? std::to_string(*stride) : "any");
  const int lanes = writer.library.target().lanes(kind.dtype);
  const int routine =
      writer.library.helper(name, [&] { return PanelEmitter(kind, lanes, stride).emit(name); });
  writer.builder.emit(
      loop::Call{routine,
                 {call.left, {call.row_offsets, 0}, {call.run_offsets, 0}, call.panel, call.sums},
                 {call.rows, call.runs, call.length, call.stride, call.sums_stride, call.accumulate,
                  call.ahead}});
}

}  // namespace plait::schedule::cpu
