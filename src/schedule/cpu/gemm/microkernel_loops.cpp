#include "schedule/cpu/gemm/microkernel_loops.hpp"

#include <algorithm>

#include "schedule/cpu/gemm/row_tiles.hpp"

namespace plait::schedule::cpu {
namespace {

using loop::Buffer;

constexpr std::int32_t even_bytes = 0x00ff00ff;

class MicrokernelEmitter {
 public:
  /// With a stride that is known only at run time, each unrolled step would take a register for
  /// each row, so there is no unrolling. Nor is there for dot products: LLVM would reorder
  /// the additions that follow `vpmaddwd`, and run out of registers. A step of words is long
  /// enough as it is.
  MicrokernelEmitter(const Microkernel& kind, int lanes, const KnownOfCall& known)
      : kind_(kind),
        lanes_(lanes),
        vectors_(kind.columns / lanes),
        step_size_(kind.format.step_size(kind.width)),
        known_(known),
        unroll_(known.stride && kind.format.group == 1 ? unroll_factor : 1),
        prefetches_(prefetches_in_an_iteration()) {
    for (std::size_t i = 0; i < hint_count(kind); ++i) {
      hints_.push_back(builder_.new_buffer(DType::u8));
      hint_strides_.push_back(Symbol::bounded("hint_stride"));
    }
  }

  loop::Routine emit(std::string name) {
    lane_ = builder_.lanes(lanes_);
    const RowTiles tiles(builder_, rows_, kind_.height);
    pace_ = builder_.let(ceil_div(unroll_ * step_size_ / std::max(prefetches_, 1),
                                  kind_.height == 1 ? 1 : tiles.parts()));
    tiles.for_each([&](const Expr& number, const Range& rows) {
      if (!hints_.empty()) follow_hints(rows);
      tiles.for_height(rows, [&](int height) { emit_tile(height, {rows.begin, number}); });
    });
    const std::vector<Buffer> operands = {left_, row_offsets_, segment_offsets_, panel_, sums_};
    const std::vector<Symbol> sizes = {rows_,   segments_,     length_,
                                       stride_, sums_stride_,  accumulate_,
                                       ahead_,  panel_stride_, table_stride_};
    return {.kind = loop::Routine::Kind::helper,
            .name = std::move(name),
            .buffers = ir::joined(ir::joined(operands, tables_), hints_),
            .integers = ir::joined(sizes, hint_strides_),
            .body = builder_.finish()};
  }

 private:
  struct Tile {
    Expr first_row;
    Expr number;
  };
  /// A register for each vector of each row.
  using Sums = std::vector<std::vector<Register>>;

  /// What stays the same during a segment of K.
  struct Segment {
    std::vector<Buffer> rows;
    /// One for each panel that it takes.
    std::vector<PanelReader> readers;
    std::vector<Buffer> overflow_flags;
  };

  /// The tiles share the prefetching of the next panel evenly. Two are enough to cover all its
  /// lines, but a single row has to do it alone.
  [[nodiscard]] int prefetches_in_an_iteration() const {
    if (!kind_.prefetches) return 0;
    const DType stored = kind_.format.stored.value_or(kind_.dtype);
    const int lines = unroll_ * step_size_ / elements_in_a_line(stored);
    return std::max(kind_.height == 1 ? lines : lines / 2, 1);
  }

  void follow_hints(const Range& rows) {
    builder_.repeat(rows.begin, rows.end, [&](const Expr& row) {
      for (std::size_t i = 0; i < hints_.size(); ++i) {
        builder_.emit(loop::Prefetch{{hints_[i], row * hint_strides_[i]}});
      }
    });
  }

  void emit_tile(int height, const Tile& tile) {
    Sums sums(height);
    for (auto& row : sums) {
      for (int i = 0; i < vectors_; ++i) {
        row.push_back(builder_.variable(builder_.literal(traits(kind_.dtype).zero, lanes_)));
      }
    }
    builder_.repeat(known_.is_plain ? Expr(1) : segments_,
                    [&](const Expr& segment) { emit_segment(sums, tile, segment); });
    builder_.when_less(
        0, accumulate_, [&] { write_sums(sums, tile, true); },
        [&] { write_sums(sums, tile, false); });
  }

  void emit_segment(const Sums& sums, const Tile& tile, const Expr& number) {
    Segment segment;
    const Symbol start = builder_.bind(builder_.load({segment_offsets_, number}));
    for (int row = 0; row < std::ssize(sums); ++row) {
      const Symbol offset = builder_.bind(builder_.load({row_offsets_, tile.first_row + row}));
      segment.rows.push_back(builder_.alias(left_.dtype, {left_, offset + start}));
    }
    // Short tiles are rare, unless there are no others, and would take long to compile.
    const int unroll = 2 * std::ssize(sums) > kind_.height || std::ssize(sums) == 1 ? unroll_ : 1;
    const Expr iterations = builder_.let(floor_div(length_, unroll_));
    std::vector<Buffer> next;
    for (int i = 0; i * kind_.width < kind_.columns; ++i) {
      const Buffer panel =
          builder_.alias(panel_.dtype, {panel_, panel_stride_ * i + number * length_ * step_size_});
      std::vector<loop::Address> tables;
      for (const Buffer& table : tables_) {
        const Expr start_of_segment = kind_.format.table_offset(kind_.width, number, length_, 0);
        tables.push_back({table, table_stride_ * i + start_of_segment});
      }
      if (kind_.format.has_overflow_flags()) {
        segment.overflow_flags.push_back(builder_.alias(DType::boolean, tables.front()));
      }
      segment.readers.emplace_back(builder_, kind_.format, kind_.dtype, lanes_, kind_.width,
                                   std::min(kind_.width, kind_.columns), loop::Address{panel, 0},
                                   tables);
      next.push_back(builder_.alias(
          panel.dtype, {panel, ahead_ + tile.number * iterations * prefetches_ * pace_}));
    }

    builder_.repeat(iterations, [&](const Expr& iteration) {
      for (const Buffer& panel : next) {
        for (int i = 0; i < prefetches_; ++i) {
          builder_.emit(loop::Prefetch{{panel, (iteration * prefetches_ + i) * pace_}});
        }
      }
      builder_.repeat(unroll_ / unroll, [&](const Expr& part) {
        for (int i = 0; i < unroll; ++i) emit_step(sums, segment, iteration * unroll_ + part + i);
      });
    });
    if (known_.is_plain || unroll_ == 1) return;
    builder_.repeat(iterations * unroll_, length_,
                    [&](const Expr& step) { emit_step(sums, segment, step); });
  }

  void emit_step(const Sums& sums, const Segment& segment, const Expr& step) {
    for (std::size_t panel = 0; panel < segment.readers.size(); ++panel) {
      if (!kind_.format.left) {
        add_outer_products(sums, segment, panel, step);
      } else if (segment.overflow_flags.empty()) {
        add_dots(sums, segment, panel, step, std::nullopt);
      } else {
        // In a flagged step, the even and the odd bytes go apart, so each pair has one product.
        const auto apart = [&] {
          for (const std::int32_t bytes : {even_bytes, ~even_bytes})
            add_dots(sums, segment, panel, step, bytes);
        };
        builder_.when(builder_.load({segment.overflow_flags[panel], step}), apart,
                      [&] { add_dots(sums, segment, panel, step, std::nullopt); });
      }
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

  /// `kept` are the bits of the left operand's words that take part, if not all do.
  void add_dots(const Sums& sums, const Segment& segment, std::size_t panel, const Expr& step,
                std::optional<std::int32_t> kept) {
    const loop::Dot dot = {left_.dtype, kind_.format.has_overflow_flags()};
    const std::vector<Register> right =
        segment.readers[panel].decode(segment.readers[panel].load(step), step);
    for (std::size_t row = 0; row < sums.size(); ++row) {
      Register left =
          builder_.load({builder_.alias(DType::i32, {segment.rows[row], 0}), step}, lanes_);
      if (kept) left = builder_.binary(BinaryOp::bit_and, left, builder_.literal(left, *kept));
      for (std::size_t i = 0; i < right.size(); ++i) {
        const Register sum = sums[row][panel * right.size() + i];
        builder_.assign(sum, builder_.dot(dot, sum, left, right[i]));
      }
    }
  }

  void write_sums(const Sums& sums, const Tile& tile, bool accumulate) {
    const Expr stride = known_.sums_stride ? Expr(*known_.sums_stride) : sums_stride_;
    const Buffer start = builder_.alias(kind_.dtype, {sums_, tile.first_row * stride});
    for (int row = 0; row < std::ssize(sums); ++row) {
      for (int i = 0; i < vectors_; ++i) {
        const loop::Address address = {start, stride * row + column(i)};
        const Register sum = sums[row][i];
        builder_.store(
            address,
            accumulate ? builder_.binary(BinaryOp::add, sum, builder_.load(address, lanes_)) : sum);
      }
    }
  }

  [[nodiscard]] Expr column(int vector) const { return lane_ + Expr(vector) * lanes_; }

  Microkernel kind_;
  int lanes_;
  int vectors_;
  int step_size_;
  KnownOfCall known_;
  int unroll_;
  int prefetches_;
  loop::Builder builder_;
  Expr lane_;
  /// From one prefetch to the next.
  Expr pace_;

  // The parameters, as `MicrokernelCall` describes them.
  Buffer left_ = builder_.new_buffer(kind_.format.left.value_or(kind_.dtype));
  Buffer row_offsets_ = builder_.new_buffer(DType::i64);
  Buffer segment_offsets_ = builder_.new_buffer(DType::i64);
  Buffer panel_ = builder_.new_buffer(kind_.format.stored.value_or(kind_.dtype));
  Buffer sums_ = builder_.new_buffer(kind_.dtype);
  std::vector<Buffer> tables_ = kind_.format.new_tables(builder_);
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

std::size_t hint_count(const Microkernel& kind) {
  // A single row waits for its weights, and for nothing else.
  return kind.height == 1 || !kind.prefetches ? 0 : most_row_hints;
}

loop::Routine emit_microkernel(std::string name, const Microkernel& kind, int lanes,
                               const KnownOfCall& known) {
  return MicrokernelEmitter(kind, lanes, known).emit(std::move(name));
}

}  // namespace plait::schedule::cpu
