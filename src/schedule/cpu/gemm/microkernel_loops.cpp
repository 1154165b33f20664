#include "schedule/cpu/gemm/microkernel_loops.hpp"

#include <algorithm>

#include "schedule/cpu/gemm/block_scales.hpp"
#include "schedule/cpu/gemm/row_tiles.hpp"
#include "schedule/cpu/gemm/short_sums.hpp"
#include "schedule/cpu/gemm/tile_steps.hpp"

namespace plait::schedule::cpu {
namespace {

using loop::Buffer;

/// For an element of the left operand, a mask and a product.
constexpr int spare_registers = 3;
/// Enough for a line of a stem's window: 7 pixels of 3 channels.
constexpr int most_known_steps = 21;

class MicrokernelEmitter {
 public:
  MicrokernelEmitter(const Microkernel& kind, const Target& target, const KnownOfCall& known)
      : kind_(kind),
        lanes_(target.lanes(kind.dtype)),
        registers_(target.vector_registers),
        vectors_(kind.columns / lanes_),
        known_(known),
        lane_(builder_.lanes(lanes_)),
        tiles_(builder_, rows_, kind.height),
        steps_(builder_, kind_, target, known_,
               {length(), known.stride ? Expr(*known.stride) : stride_, ahead_,
                kind.height == 1 ? 1 : tiles_.parts(), step_stride()}) {
    for (std::size_t i = 0; i < hint_count(kind); ++i) {
      hints_.push_back(builder_.new_buffer(DType::u8));
      hint_strides_.push_back(Symbol::bounded("hint_stride"));
      hint_strides_.push_back(Symbol::bounded("group_stride"));
    }
  }

  loop::Routine emit(std::string name) {
    tiles_.for_each([&](const Expr& number, const Range& rows) {
      if (!hints_.empty()) follow_hints(rows);
      tiles_.for_height(rows, [&](int height) {
        const Tile tile = {rows.begin, number, height};
        if (kind_.format.has_limits()) return emit_short_sum_tile(tile);
        kind_.format.is_scaled() ? emit_scaled_tile(tile) : emit_tile(tile);
      });
    });
    const std::vector<Buffer> operands = {left_, row_offsets_, segment_offsets_, panel_, sums_};
    const std::vector<Symbol> sizes = {rows_,         segments_,    length_,      stride_,
                                       sums_stride_,  accumulate_,  ahead_,       panel_stride_,
                                       table_stride_, step_stride_, hinted_lines_};
    loop::Routine routine = {
        .kind = loop::Routine::Kind::helper,
        .name = std::move(name),
        .buffers = ir::joined(ir::joined(operands, tables_), ir::joined(left_tables_, hints_)),
        .integers = ir::joined(sizes, hint_strides_),
        .body = builder_.finish()};
    if (known_.prefetches_left) {
      routine.buffers = ir::joined(routine.buffers, {upcoming_, upcoming_offsets_});
      routine.integers.push_back(upcoming_stride_);
    }
    return routine;
  }

 private:
  struct Tile {
    Expr first_row;
    Expr number;
    int height;
  };

  [[nodiscard]] Expr length() const { return known_.length ? Expr(*known_.length) : length_; }
  [[nodiscard]] Expr step_stride() const {
    return kind_.is_strided ? Expr(step_stride_) : kind_.format.step_size(kind_.width);
  }

  /// A tile's rows all count as of the group of its first.
  void follow_hints(const Range& rows) {
    const Expr group = floor_div(rows.begin, kind_.width);
    builder_.repeat(hinted_lines_, [&](const Expr& line) {
      std::vector<Buffer> starts;
      for (std::size_t i = 0; i < hints_.size(); ++i) {
        const Expr shift = hint_strides_[2 * i + 1] - hint_strides_[2 * i] * Expr(kind_.width);
        const Expr start = group * shift + line * elements_in_a_line(DType::u8);
        starts.push_back(builder_.alias(DType::u8, {hints_[i], start}));
      }
      builder_.repeat(rows.begin, rows.end, [&](const Expr& row) {
        for (std::size_t i = 0; i < hints_.size(); ++i) {
          builder_.emit(loop::Prefetch{{starts[i], row * hint_strides_[2 * i]}});
        }
      });
    });
  }

  void emit_tile(const Tile& tile) {
    const TileSums sums = new_sums(tile, [&](int) { return zeros(kind_.dtype); });
    for_each_segment(tile, [&](const TileSegment& segment) { steps_.add_segment(sums, segment); });
    builder_.when_less(
        0, accumulate_, [&] { write_sums(sums, tile, true); },
        [&] { write_sums(sums, tile, false); });
  }

  /// The registers hold the integer sums of one block, and those of all blocks are in memory.
  void emit_scaled_tile(const Tile& tile) {
    clear_unless_accumulating(tile);
    // LLVM would move them to registers, whether there are enough or not. So if there are not,
    // their address takes a term that it cannot know to be 0.
    const bool has_room = 2 * (tile.height + 1) * vectors_ + spare_registers <= registers_;
    for_each_segment(tile, [&](const TileSegment& segment) {
      const Expr nothing = has_room ? 0 : min(segment.start, 0);
      const Buffer start = builder_.alias(kind_.dtype, {first_sum_of(tile), nothing});
      const BlockScales scales = scales_of(segment);
      const TileSums dots = new_sums(tile, [&](int row) { return scales.first_sum(row); });
      steps_.add_segment(dots, segment);
      scales.add_scaled(dots, [&](int row, int vector) { return sum_at(start, row, vector); });
    });
  }

  void emit_short_sum_tile(const Tile& tile) {
    clear_unless_accumulating(tile);
    const Buffer start = first_sum_of(tile);
    const auto sum = [&](const Expr& row, int panel, int vector) {
      return sum_at(start, row, panel * kind_.width / lanes_ + vector);
    };
    for_each_segment(tile, [&](const TileSegment& segment) {
      const auto left = [&](const Expr& row) {
        if (row.constant()) return segment.rows[row.offset()];
        const Symbol offset = builder_.bind(builder_.load({row_offsets_, tile.first_row + row}));
        return builder_.alias(left_.dtype, {left_, offset + segment.start});
      };
      steps_.for_each_iteration(segment, [&](const Expr& group) {
        add_short_sums(builder_, {tile.height, lanes_, left, segment.readers, segment.tables, sum},
                       group);
      });
    });
  }

  void clear_unless_accumulating(const Tile& tile) {
    builder_.when_less(accumulate_, 1, [&] {
      write_sums(TileSums(tile.height, std::vector(vectors_, zeros(kind_.dtype))), tile, false);
    });
  }

  TileSums new_sums(const Tile& tile, const std::function<Register(int row)>& first) {
    TileSums sums(tile.height);
    for (int row = 0; row < tile.height; ++row) {
      const Register value = first(row);
      for (int i = 0; i < vectors_; ++i) sums[row].push_back(builder_.variable(value));
    }
    return sums;
  }

  void for_each_segment(const Tile& tile, const std::function<void(const TileSegment&)>& body) {
    builder_.repeat(known_.is_plain ? Expr(1) : segments_, [&](const Expr& number) {
      const Symbol start = builder_.bind(builder_.load({segment_offsets_, number}));
      TileSegment segment = {start};
      const Expr unit = kind_.format.is_scaled() ? length() * kind_.format.group : 1;
      for (int row = 0; row < tile.height; ++row) {
        const Symbol offset = builder_.bind(builder_.load({row_offsets_, tile.first_row + row}));
        segment.offsets.push_back(offset + start);
        segment.rows.push_back(builder_.alias(left_.dtype, {left_, (offset + start) * unit}));
      }
      if (known_.prefetches_left) {
        const Symbol offset = builder_.bind(builder_.load({upcoming_offsets_, tile.first_row}));
        const Expr first = (offset + start) * unit + mod(tile.number, 2) * upcoming_stride_;
        segment.upcoming = {builder_.alias(left_.dtype, {upcoming_, first}), upcoming_stride_};
      }
      for (int i = 0; i * kind_.width < kind_.columns; ++i) add_panel(segment, tile, number, i);
      body(segment);
    });
  }

  /// Has `segment`, which has that `number`, take the `i`th panel.
  void add_panel(TileSegment& segment, const Tile& tile, const Expr& number, int i) {
    const Buffer panel = builder_.alias(
        panel_.dtype, {panel_, panel_stride_ * i + number * length() * step_stride()});
    std::vector<loop::Address>& tables = segment.tables.emplace_back();
    for (const Buffer& table : tables_) {
      const Expr start = kind_.format.table_offset(kind_.width, number, length(), 0);
      tables.push_back({table, table_stride_ * i + start});
    }
    segment.prefetched.push_back(steps_.prefetcher().enter_segment(panel, tables, tile.number));
    segment.readers.emplace_back(builder_, kind_.format, kind_.dtype, lanes_, kind_.width,
                                 std::min(kind_.width, kind_.columns), loop::Address{panel, 0},
                                 tables, step_stride());
  }

  BlockScales scales_of(const TileSegment& segment) {
    BlockScales::Entries rows;
    for (const Expr& offset : segment.offsets) {
      std::vector<loop::Address>& entries = rows.emplace_back();
      for (const Buffer& table : left_tables_) entries.push_back({table, offset});
    }
    BlockScales::Entries columns;
    for (int column = 0; column < kind_.columns; column += lanes_) {
      for (loop::Address& entry : columns.emplace_back(segment.tables[column / kind_.width])) {
        entry.offset = entry.offset + column % kind_.width + lane_;
      }
    }
    return {builder_, kind_.format, lanes_, std::move(rows), std::move(columns)};
  }

  void write_sums(const TileSums& sums, const Tile& tile, bool accumulate) {
    const Buffer start = first_sum_of(tile);
    for (int row = 0; row < tile.height; ++row) {
      for (int i = 0; i < vectors_; ++i) {
        const loop::Address address = sum_at(start, row, i);
        const Register sum = sums[row][i];
        builder_.store(
            address,
            accumulate ? builder_.binary(BinaryOp::add, sum, builder_.load(address, lanes_)) : sum);
      }
    }
  }

  [[nodiscard]] Expr sums_stride() const {
    return known_.sums_stride ? Expr(*known_.sums_stride) : sums_stride_;
  }
  Buffer first_sum_of(const Tile& tile) {
    return builder_.alias(kind_.dtype, {sums_, tile.first_row * sums_stride()});
  }
  [[nodiscard]] loop::Address sum_at(Buffer first, const Expr& row, int vector) const {
    return {first, sums_stride() * row + Expr(vector) * lanes_ + lane_};
  }
  Register zeros(DType dtype) { return builder_.literal(traits(dtype).zero, lanes_); }

  Microkernel kind_;
  int lanes_;
  int registers_;
  int vectors_;
  KnownOfCall known_;
  loop::Builder builder_;
  Expr lane_;

  // The parameters, as `MicrokernelCall` describes them.
  Buffer left_ = builder_.new_buffer(kind_.format.left.value_or(kind_.dtype));
  Buffer row_offsets_ = builder_.new_buffer(DType::i64);
  Buffer segment_offsets_ = builder_.new_buffer(DType::i64);
  Buffer panel_ = builder_.new_buffer(kind_.format.stored.value_or(kind_.dtype));
  Buffer sums_ = builder_.new_buffer(kind_.dtype);
  std::vector<Buffer> tables_ = new_buffers(builder_, kind_.format.tables);
  std::vector<Buffer> left_tables_ = new_buffers(builder_, kind_.format.left_tables);
  Symbol rows_ = Symbol::extent("rows");
  Symbol segments_ = Symbol::extent("segments");
  Symbol length_ = Symbol::extent("length");
  Symbol stride_ = Symbol::bounded("stride");
  Symbol sums_stride_ = Symbol::extent("sums_stride");
  Symbol accumulate_ = Symbol::extent("accumulate");
  Symbol ahead_ = Symbol::bounded("ahead");
  Symbol panel_stride_ = Symbol::extent("panel_stride");
  Symbol table_stride_ = Symbol::extent("table_stride");
  Symbol step_stride_ = Symbol::extent("step_stride");
  Symbol hinted_lines_ = Symbol::extent("hinted_lines");
  std::vector<Buffer> hints_;
  std::vector<Symbol> hint_strides_;
  Buffer upcoming_ = builder_.new_buffer(left_.dtype);
  Buffer upcoming_offsets_ = builder_.new_buffer(DType::i64);
  Symbol upcoming_stride_ = Symbol::bounded("upcoming_stride");

  RowTiles tiles_;
  TileSteps steps_;
};

}  // namespace

std::optional<std::int64_t> short_length(const PanelFormat& format, const MicrokernelCall& call) {
  const std::int64_t steps = call.length.constant().value_or(0);
  if (format.is_scaled()) {
    return steps * format.parts() <= dots_in_halves ? call.length.constant() : std::nullopt;
  }
  const bool is_short = format.group == 1 && call.segments != 1 && steps > 0 &&
                        steps <= most_known_steps && steps % unroll_factor != 0;
  return is_short ? std::optional(steps) : std::nullopt;
}

std::size_t hint_count(const Microkernel& kind) {
  // A single row waits for its weights, and for nothing else.
  return kind.height == 1 || !kind.prefetches ? 0 : most_row_hints;
}

loop::Routine emit_microkernel(std::string name, const Microkernel& kind, const Target& target,
                               const KnownOfCall& known) {
  return MicrokernelEmitter(kind, target, known).emit(std::move(name));
}

}  // namespace plait::schedule::cpu
