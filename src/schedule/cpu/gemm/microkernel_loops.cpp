#include "schedule/cpu/gemm/microkernel_loops.hpp"

#include <algorithm>

#include "ir/packed/activation_limits.hpp"
#include "schedule/cpu/gemm/block_scales.hpp"
#include "schedule/cpu/gemm/row_tiles.hpp"
#include "schedule/cpu/gemm/short_sums.hpp"
#include "target/integer_dots.hpp"

namespace plait::schedule::cpu {
namespace {

using loop::Buffer;

/// So many pairs of products of a 4-bit code and an i8 sum to less than an i16 holds.
constexpr int dots_in_halves = 8;
/// For an element of the left operand, a mask and a product.
constexpr int spare_registers = 3;
static_assert(unroll_factor % ir::steps_in_a_group == 0, "A block of K must hold whole groups");

class MicrokernelEmitter {
 public:
  MicrokernelEmitter(const Microkernel& kind, const Target& target, const KnownOfCall& known)
      : kind_(kind),
        lanes_(target.lanes(kind.dtype)),
        registers_(target.vector_registers),
        vectors_(kind.columns / lanes_),
        step_size_(kind.format.step_size(kind.width)),
        known_(known),
        dot_(choose_dot(integer_dots(target))),
        unroll_(steps_in_an_iteration()) {
    for (std::size_t i = 0; i < hint_count(kind); ++i) {
      hints_.push_back(builder_.new_buffer(DType::u8));
      hint_strides_.push_back(Symbol::bounded("hint_stride"));
    }
  }

  loop::Routine emit(std::string name) {
    lane_ = builder_.lanes(lanes_);
    const RowTiles tiles(builder_, rows_, kind_.height);
    share_prefetches(kind_.height == 1 ? 1 : tiles.parts());
    if (looks_ahead_in_tables())
      table_ahead_ = builder_.let(kind_.format.table_distance(ahead_, length()));
    tiles.for_each([&](const Expr& number, const Range& rows) {
      if (!hints_.empty()) follow_hints(rows);
      tiles.for_height(rows, [&](int height) {
        const Tile tile = {rows.begin, number, height};
        if (kind_.format.has_limits()) return emit_short_sum_tile(tile);
        kind_.format.is_scaled() ? emit_scaled_tile(tile) : emit_tile(tile);
      });
    });
    const std::vector<Buffer> operands = {left_, row_offsets_, segment_offsets_, panel_, sums_};
    const std::vector<Symbol> sizes = {rows_,   segments_,     length_,
                                       stride_, sums_stride_,  accumulate_,
                                       ahead_,  panel_stride_, table_stride_};
    return {.kind = loop::Routine::Kind::helper,
            .name = std::move(name),
            .buffers = ir::joined(ir::joined(operands, tables_), ir::joined(left_tables_, hints_)),
            .integers = ir::joined(sizes, hint_strides_),
            .body = builder_.finish()};
  }

 private:
  struct Tile {
    Expr first_row;
    Expr number;
    int height;
  };
  /// A register for each vector of each row.
  using Sums = std::vector<std::vector<Register>>;

  /// What stays the same during a segment of K.
  struct Segment {
    /// In each row of the left operand.
    Expr start;
    /// For each row, its offset and its elements.
    std::vector<Expr> offsets = {};
    std::vector<Buffer> rows = {};
    /// These have one entry for each panel that it takes.
    std::vector<PanelReader> readers = {};
    std::vector<std::vector<loop::Address>> tables = {};
    std::vector<Buffer> prefetched = {};
  };

  [[nodiscard]] loop::Dot choose_dot(const IntegerDots& dots) const {
    const PanelFormat& format = kind_.format;
    if (!format.is_scaled() || format.left == DType::i16) {
      return {format.left.value_or(DType::i16)};
    }
    return {dots.code_dtype, format.weights->bits <= 4, dots.sums_in_halves};
  }

  /// With a stride that is known only at run time, each unrolled step would take a register for
  /// each row. A step of words or of interleaved bytes is long enough as it is.
  [[nodiscard]] int steps_in_an_iteration() const {
    const PanelFormat& format = kind_.format;
    if (format.has_limits()) return ir::steps_in_a_group;
    if (!format.is_scaled()) return known_.stride && format.group == 1 ? unroll_factor : 1;
    if (known_.length) return static_cast<int>(*known_.length);
    return std::max((dot_.in_halves ? dots_in_halves : unroll_factor) / format.parts(), 1);
  }

  /// Of those, for a tile of that `height`.
  [[nodiscard]] int steps_unrolled(int height) const {
    if (height == 1) return unroll_;
    // Short tiles are rare, unless there are no others, and would take long to compile.
    if (2 * height <= kind_.height) return 1;
    // Unless a short block stays a loop, LLVM works through it row by row, and runs out of
    // registers.
    const bool stays_a_loop = known_.length || dot_.in_halves;
    return stays_a_loop ? std::max(std::min(unroll_ / 2, 2 / kind_.format.parts()), 1) : unroll_;
  }

  [[nodiscard]] Expr length() const { return known_.length ? Expr(*known_.length) : length_; }
  [[nodiscard]] bool looks_ahead() const { return kind_.prefetches && known_.looks_ahead; }
  /// Whether what it prefetches is always read within a few kilobytes.
  [[nodiscard]] bool streams_alone() const { return kind_.height == 1 && kind_.format.is_scaled(); }
  [[nodiscard]] bool looks_ahead_in_tables() const {
    return looks_ahead() && !tables_.empty() && !kind_.format.has_limits();
  }

  /// The tiles share the prefetching of the next panel evenly.
  void share_prefetches(const Expr& tiles) {
    if (!looks_ahead()) return;
    const int elements = unroll_ * step_size_;
    prefetches_ = builder_.let(ceil_div(elements, tiles * elements_in_a_line(panel_.dtype)));
    pace_ = builder_.let(ceil_div(elements, tiles * prefetches_));
  }

  void prefetch_share(const Buffer& panel, const Expr& iteration) {
    const auto prefetch = [&](const Expr& i) {
      builder_.emit(loop::Prefetch{{panel, (iteration * prefetches_ + i) * pace_}});
    };
    if (!prefetches_.constant()) return builder_.repeat(prefetches_, prefetch);
    for (int i = 0; i < prefetches_.offset(); ++i) prefetch(i);
  }

  /// Memory is kept busier by a line for each load than by all of a block's lines at once.
  void prefetch_step(const Buffer& panel, const Expr& step) {
    for (int i = 0; i < step_size_; i += elements_in_a_line(panel_.dtype)) {
      builder_.emit(loop::Prefetch{{panel, step * step_size_ + i}, /*into_level1=*/true});
    }
  }

  void follow_hints(const Range& rows) {
    builder_.repeat(rows.begin, rows.end, [&](const Expr& row) {
      for (std::size_t i = 0; i < hints_.size(); ++i) {
        builder_.emit(loop::Prefetch{{hints_[i], row * hint_strides_[i]}});
      }
    });
  }

  void emit_tile(const Tile& tile) {
    const Sums sums = new_sums(tile, [&](int) { return zeros(kind_.dtype); });
    for_each_segment(tile, [&](const Segment& segment) { add_segment(sums, segment); });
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
    for_each_segment(tile, [&](const Segment& segment) {
      const Expr nothing = has_room ? 0 : min(segment.start, 0);
      const Buffer start = builder_.alias(kind_.dtype, {first_sum_of(tile), nothing});
      const BlockScales scales = scales_of(segment);
      const Sums dots = new_sums(tile, [&](int row) { return scales.first_sum(row); });
      add_segment(dots, segment);
      scales.add_scaled(dots, [&](int row, int vector) { return sum_at(start, row, vector); });
    });
  }

  void emit_short_sum_tile(const Tile& tile) {
    clear_unless_accumulating(tile);
    const Buffer start = first_sum_of(tile);
    const auto sum = [&](const Expr& row, int panel, int vector) {
      return sum_at(start, row, panel * kind_.width / lanes_ + vector);
    };
    for_each_segment(tile, [&](const Segment& segment) {
      const auto left = [&](const Expr& row) {
        if (row.constant()) return segment.rows[row.offset()];
        const Symbol offset = builder_.bind(builder_.load({row_offsets_, tile.first_row + row}));
        return builder_.alias(left_.dtype, {left_, offset + segment.start});
      };
      for_each_iteration(segment, [&](const Expr& group) {
        add_short_sums(builder_, {tile.height, lanes_, left, segment.readers, segment.tables, sum},
                       group);
      });
    });
  }

  void clear_unless_accumulating(const Tile& tile) {
    builder_.when_less(accumulate_, 1, [&] {
      write_sums(Sums(tile.height, std::vector(vectors_, zeros(kind_.dtype))), tile, false);
    });
  }

  Sums new_sums(const Tile& tile, const std::function<Register(int row)>& first) {
    Sums sums(tile.height);
    for (int row = 0; row < tile.height; ++row) {
      const Register value = first(row);
      for (int i = 0; i < vectors_; ++i) sums[row].push_back(builder_.variable(value));
    }
    return sums;
  }

  void for_each_segment(const Tile& tile, const std::function<void(const Segment&)>& body) {
    builder_.repeat(known_.is_plain ? Expr(1) : segments_, [&](const Expr& number) {
      const Symbol start = builder_.bind(builder_.load({segment_offsets_, number}));
      Segment segment = {start};
      const Expr unit = kind_.format.is_scaled() ? length() * kind_.format.group : 1;
      for (int row = 0; row < tile.height; ++row) {
        const Symbol offset = builder_.bind(builder_.load({row_offsets_, tile.first_row + row}));
        segment.offsets.push_back(offset + start);
        segment.rows.push_back(builder_.alias(left_.dtype, {left_, (offset + start) * unit}));
      }
      for (int i = 0; i * kind_.width < kind_.columns; ++i) add_panel(segment, tile, number, i);
      body(segment);
    });
  }

  /// Has `segment`, which has that `number`, take the `i`th panel.
  void add_panel(Segment& segment, const Tile& tile, const Expr& number, int i) {
    const Buffer panel =
        builder_.alias(panel_.dtype, {panel_, panel_stride_ * i + number * length() * step_size_});
    std::vector<loop::Address>& tables = segment.tables.emplace_back();
    for (const Buffer& table : tables_) {
      const Expr start = kind_.format.table_offset(kind_.width, number, length(), 0);
      tables.push_back({table, table_stride_ * i + start});
    }
    if (looks_ahead_in_tables()) prefetch_table_rows(builder_, tables, kind_.width, table_ahead_);
    segment.readers.emplace_back(builder_, kind_.format, kind_.dtype, lanes_, kind_.width,
                                 std::min(kind_.width, kind_.columns), loop::Address{panel, 0},
                                 tables);
    const Expr earlier = tile.number * floor_div(length(), unroll_) * prefetches_;
    segment.prefetched.push_back(builder_.alias(panel.dtype, {panel, ahead_ + earlier * pace_}));
  }

  BlockScales scales_of(const Segment& segment) {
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

  /// An iteration has `unroll_` steps, and its share of the prefetching.
  void for_each_iteration(const Segment& segment, const std::function<void(const Expr&)>& body) {
    builder_.repeat(builder_.let(floor_div(length(), unroll_)), [&](const Expr& iteration) {
      for (const Buffer& panel : segment.prefetched) {
        if (!streams_alone()) prefetch_share(panel, iteration);
      }
      body(iteration);
    });
  }

  void add_segment(const Sums& sums, const Segment& segment) {
    const int unroll = steps_unrolled(static_cast<int>(sums.size()));
    for_each_iteration(segment, [&](const Expr& iteration) {
      through_halves(sums, [&](const Sums& partial) {
        builder_.repeat(unroll_ / unroll, [&](const Expr& part) {
          for (int i = 0; i < unroll; ++i)
            emit_step(partial, segment, iteration * unroll_ + part * unroll + i);
        });
      });
    });
    if (known_.is_plain || unroll_ == 1 || kind_.format.is_scaled()) return;
    builder_.repeat(floor_div(length_, unroll_) * unroll_, length_,
                    [&](const Expr& step) { emit_step(sums, segment, step); });
  }

  /// Has `add` add to `sums`, by way of i16 if the dot products give those.
  void through_halves(const Sums& sums, const std::function<void(const Sums&)>& add) {
    if (!dot_.in_halves) return add(sums);
    Sums halves = sums;
    for (auto& row : halves) {
      for (Register& x : row) x = builder_.variable(zeros(DType::i32));
    }
    add(halves);
    const Register ones = builder_.literal(zeros(DType::i32), 0x00010001);
    for (std::size_t row = 0; row < sums.size(); ++row) {
      for (int i = 0; i < vectors_; ++i) {
        builder_.assign(sums[row][i],
                        builder_.dot({DType::i16}, sums[row][i], halves[row][i], ones));
      }
    }
  }

  void emit_step(const Sums& sums, const Segment& segment, const Expr& step) {
    for (std::size_t panel = 0; panel < segment.readers.size(); ++panel) {
      if (streams_alone() && looks_ahead()) prefetch_step(segment.prefetched[panel], step);
      kind_.format.left ? add_dots(sums, segment, panel, step)
                        : add_outer_products(sums, segment, panel, step);
    }
  }

  /// Of a column of the rows and a row of the panel; for words, several of each.
  void add_outer_products(const Sums& sums, const Segment& segment, std::size_t panel,
                          const Expr& step) {
    const Expr stride = known_.stride ? Expr(*known_.stride) : stride_;
    const std::vector<Register> stored = segment.readers[panel].load(step);
    for (int part = 0; part < kind_.format.group; ++part) {
      const std::vector<Register> right = segment.readers[panel].decode(stored, step, part);
      for (std::size_t row = 0; row < sums.size(); ++row) {
        const Register left =
            builder_.load({segment.rows[row], (step * kind_.format.group + part) * stride}, lanes_);
        for (std::size_t i = 0; i < right.size(); ++i) {
          const Register sum = sums[row][panel * right.size() + i];
          builder_.assign(sum, builder_.multiply_add(left, right[i], sum));
        }
      }
    }
  }

  void add_dots(const Sums& sums, const Segment& segment, std::size_t panel, const Expr& step) {
    const int parts = kind_.format.parts();
    const std::vector<Register> stored = segment.readers[panel].load(step);
    for (int part = 0; part < parts; ++part) {
      std::vector<Register> right = segment.readers[panel].decode(stored, step, part);
      for (Register& x : right) {
        if (x.dtype == DType::u32) x = builder_.bitcast(x, DType::i32);
      }
      for (std::size_t row = 0; row < sums.size(); ++row) {
        const Buffer words = builder_.alias(DType::i32, {segment.rows[row], 0});
        const Register left = builder_.load({words, step * parts + part}, lanes_);
        for (std::size_t i = 0; i < right.size(); ++i) {
          const Register sum = sums[row][panel * right.size() + i];
          // The operand that may be unsigned comes first.
          builder_.assign(sum, kind_.format.is_scaled() ? builder_.dot(dot_, sum, right[i], left)
                                                        : builder_.dot(dot_, sum, left, right[i]));
        }
      }
    }
  }

  void write_sums(const Sums& sums, const Tile& tile, bool accumulate) {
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
  int step_size_;
  KnownOfCall known_;
  loop::Dot dot_;
  int unroll_;
  loop::Builder builder_;
  Expr lane_;
  /// The prefetches of an iteration, and the elements from one to the next.
  Expr prefetches_;
  Expr pace_;
  Expr table_ahead_;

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
  std::vector<Buffer> hints_;
  std::vector<Symbol> hint_strides_;
};

}  // namespace

std::optional<std::int64_t> short_length(const PanelFormat& format, const Expr& length) {
  const bool is_short = format.is_scaled() && length.offset() * format.parts() <= dots_in_halves;
  return is_short ? length.constant() : std::nullopt;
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
