#include "schedule/cpu/gemm/microkernel.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/memory.hpp"
#include "schedule/cpu/tasks.hpp"

namespace plait::schedule::cpu {
namespace {

using loop::Buffer;

constexpr std::int32_t even_bytes = 0x00ff00ff;

/// The elements of `dtype` in a cache line.
int line_of(DType dtype) { return static_cast<int>(buffer_alignment / byte_size(dtype)); }

/// A single row waits for its weights, and for nothing else.
std::size_t hint_count(const PanelKind& kind) {
  return kind.height == 1 || !kind.prefetches ? 0 : most_row_hints;
}

std::vector<Buffer> new_tables(loop::Builder& builder, const PanelKind& kind) {
  if (kind.coding.has_overflow_flags) return {builder.new_buffer(DType::boolean)};
  std::vector<Buffer> tables(kind.coding.tables);
  for (Buffer& table : tables) table = builder.new_buffer(kind.dtype);
  return tables;
}

std::vector<loop::Address> places_in(const std::vector<Buffer>& buffers, const Expr& offset) {
  std::vector<loop::Address> places;
  places.reserve(buffers.size());
  for (const Buffer& buffer : buffers) places.push_back({buffer, offset});
  return places;
}

/// What a call is known to have when it is compiled. Each spares every tile some instructions,
/// which counts where the depth is short.
struct Known {
  std::optional<std::int64_t> stride;
  std::optional<std::int64_t> sums_stride;
  /// One run, of whole iterations.
  bool is_plain = false;
};

std::string name_of(const PanelKind& kind, const Known& known) {
  const auto text = [](const std::optional<std::int64_t>& x) {
    return x ? std::to_string(*x) : "any";
  };
  return fmt::format("panel_{}_{}x{}_of_{}_by_{}_into_{}{}{}{}", to_string(kind.dtype), kind.height,
                     kind.wanted, kind.width, text(known.stride), text(known.sums_stride),
                     known.is_plain ? "_plain" : "", kind.prefetches ? "" : "_cached",
                     to_string(kind.coding));
}

class PanelEmitter {
 public:
  /// With a stride that is known only at run time, each unrolled step would take a register for
  /// each row, so there is no unrolling. Nor is there for dot products: LLVM would reorder
  /// the additions that follow `vpmaddwd`, and run out of registers.
  PanelEmitter(const PanelKind& kind, int lanes, const Known& known)
      : kind_(kind),
        lanes_(lanes),
        vectors_(kind.wanted / lanes),
        step_size_(kind.coding.step_size(kind.width)),
        known_(known),
        unroll_(known.stride && !kind.coding.left ? unroll_factor : 1),
        prefetches_(prefetches_in_a_trip()) {
    for (std::size_t i = 0; i < hint_count(kind); ++i) {
      hints_.push_back(builder_.new_buffer(DType::u8));
      hint_strides_.push_back(Symbol::bounded("hint_stride"));
    }
  }

  loop::Routine emit(std::string name) {
    lane_ = builder_.lanes(lanes_);
    // The rows are shared evenly among the tiles: a tile of one or two rows would wait on latency.
    const Expr tiles = builder_.let(ceil_div(rows_, kind_.height));
    const Expr parts = builder_.let(max(tiles, 1));
    const Expr least = builder_.let(floor_div(rows_, parts));
    const Expr taller = builder_.let(rows_ - least * parts);
    pace_ = builder_.let(
        ceil_div(unroll_ * step_size_ / std::max(prefetches_, 1), kind_.height == 1 ? 1 : parts));
    builder_.repeat(tiles, [&](const Expr& tile) {
      const Expr first = builder_.let(tile * least + min(tile, taller));
      const Expr height = builder_.let(least + min(max(taller - tile, 0), 1));
      if (!hints_.empty()) follow_hints({first, first + height});
      dispatch(kind_.height, height, {first, tile});
    });
    const std::vector<Buffer> operands = {left_, row_offsets_, run_offsets_, panel_, sums_};
    const std::vector<Symbol> sizes = {rows_,   runs_,         length_,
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

  /// What stays the same during a run.
  struct Run {
    std::vector<Buffer> rows;
    /// One for each panel that is wanted.
    std::vector<PanelReader> readers;
    std::vector<Buffer> overflow_flags;
  };

  /// The tiles share the prefetching of the next panel evenly. Two are enough to cover all its
  /// lines, but a single row has to do it alone.
  [[nodiscard]] int prefetches_in_a_trip() const {
    if (!kind_.prefetches) return 0;
    const DType stored = kind_.coding.stored.value_or(kind_.dtype);
    const int lines = unroll_ * step_size_ / line_of(stored);
    return std::max(kind_.height == 1 ? lines : lines / 2, 1);
  }

  void follow_hints(const Range& rows) {
    builder_.repeat(rows.begin, rows.end, [&](const Expr& row) {
      for (std::size_t i = 0; i < hints_.size(); ++i) {
        builder_.emit(loop::Prefetch{{hints_[i], row * hint_strides_[i]}});
      }
    });
  }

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
    builder_.repeat(known_.is_plain ? Expr(1) : runs_,
                    [&](const Expr& run) { emit_run(sums, tile, run); });
    builder_.when_less(
        0, accumulate_, [&] { write_sums(sums, tile, true); },
        [&] { write_sums(sums, tile, false); });
  }

  void emit_run(const Sums& sums, const Tile& tile, const Expr& number) {
    Run run;
    const Symbol start = builder_.bind(builder_.load({run_offsets_, number}));
    for (int row = 0; row < std::ssize(sums); ++row) {
      const Symbol offset = builder_.bind(builder_.load({row_offsets_, tile.first_row + row}));
      run.rows.push_back(builder_.alias(left_.dtype, {left_, offset + start}));
    }
    // Short tiles are rare, unless there are no others, and would take long to compile.
    const int unroll = 2 * std::ssize(sums) > kind_.height || std::ssize(sums) == 1 ? unroll_ : 1;
    const Expr iterations = builder_.let(floor_div(length_, unroll_));
    std::vector<Buffer> next;
    for (int i = 0; i * kind_.width < kind_.wanted; ++i) {
      const Buffer panel =
          builder_.alias(panel_.dtype, {panel_, panel_stride_ * i + number * length_ * step_size_});
      std::vector<loop::Address> tables;
      if (kind_.coding.has_overflow_flags) {
        run.overflow_flags.push_back(builder_.alias(
            DType::boolean, {tables_.front(), table_stride_ * i + number * length_}));
      } else {
        tables = places_in(tables_, table_stride_ * i + number * kind_.width);
      }
      run.readers.emplace_back(builder_, kind_.coding, kind_.dtype, lanes_, kind_.width,
                               std::min(kind_.width, kind_.wanted), loop::Address{panel, 0},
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
        for (int i = 0; i < unroll; ++i) emit_step(sums, run, iteration * unroll_ + part + i);
      });
    });
    if (known_.is_plain || unroll_ == 1) return;
    builder_.repeat(iterations * unroll_, length_,
                    [&](const Expr& step) { emit_step(sums, run, step); });
  }

  void emit_step(const Sums& sums, const Run& run, const Expr& step) {
    for (std::size_t panel = 0; panel < run.readers.size(); ++panel) {
      if (!kind_.coding.left) {
        add_outer_products(sums, run, panel, step);
      } else if (run.overflow_flags.empty()) {
        add_dots(sums, run, panel, step, std::nullopt);
      } else {
        // In a marked step, the even and the odd bytes go apart, so each pair has one product.
        const auto apart = [&] {
          for (const std::int32_t bytes : {even_bytes, ~even_bytes})
            add_dots(sums, run, panel, step, bytes);
        };
        builder_.when(builder_.load({run.overflow_flags[panel], step}), apart,
                      [&] { add_dots(sums, run, panel, step, std::nullopt); });
      }
    }
  }

  /// Of a column of the rows and a row of the panel; for nibbles, two of each.
  void add_outer_products(const Sums& sums, const Run& run, std::size_t panel, const Expr& step) {
    const Expr stride = known_.stride ? Expr(*known_.stride) : stride_;
    for (int part = 0; part < kind_.coding.group; ++part) {
      const std::vector<Register> right = run.readers[panel].read(step, part);
      for (std::size_t row = 0; row < sums.size(); ++row) {
        const Register left =
            builder_.load({run.rows[row], (step * kind_.coding.group + part) * stride}, lanes_);
        for (std::size_t i = 0; i < right.size(); ++i) {
          const Register sum = sums[row][panel * right.size() + i];
          builder_.assign(sum, builder_.multiply_add(left, right[i], sum));
        }
      }
    }
  }

  /// `kept` are the bits of the left operand's words that take part, if not all do.
  void add_dots(const Sums& sums, const Run& run, std::size_t panel, const Expr& step,
                std::optional<std::int32_t> kept) {
    const loop::Dot dot = {left_.dtype, kind_.coding.has_overflow_flags};
    const std::vector<Register> right = run.readers[panel].read(step);
    for (std::size_t row = 0; row < sums.size(); ++row) {
      Register left = builder_.load({builder_.alias(DType::i32, {run.rows[row], 0}), step}, lanes_);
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

  PanelKind kind_;
  int lanes_;
  int vectors_;
  int step_size_;
  Known known_;
  int unroll_;
  int prefetches_;
  loop::Builder builder_;
  Expr lane_;
  /// From one prefetch to the next.
  Expr pace_;

  // The parameters, as `PanelCall` describes them.
  Buffer left_ = builder_.new_buffer(kind_.coding.left.value_or(kind_.dtype));
  Buffer row_offsets_ = builder_.new_buffer(DType::i64);
  Buffer run_offsets_ = builder_.new_buffer(DType::i64);
  Buffer panel_ = builder_.new_buffer(kind_.coding.stored.value_or(kind_.dtype));
  Buffer sums_ = builder_.new_buffer(kind_.dtype);
  std::vector<Buffer> tables_ = new_tables(builder_, kind_);
  Symbol rows_ = Symbol::extent("rows");
  Symbol runs_ = Symbol::extent("runs");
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

loop::Routine emit_widening(std::string name, const PanelKind& kind, int lanes) {
  loop::Builder builder;
  const Buffer wide = builder.new_buffer(kind.dtype);
  const Buffer panel = builder.new_buffer(kind.coding.stored.value_or(kind.dtype));
  const std::vector<Buffer> tables = new_tables(builder, kind);
  const Symbol runs = Symbol::extent("runs");
  const Symbol length = Symbol::extent("length");
  const Symbol ahead = Symbol::bounded("ahead");
  const Expr lane = builder.lanes(lanes);

  builder.repeat(runs, [&](const Expr& run) {
    const PanelReader reader(builder, kind.coding, kind.dtype, lanes, kind.width, kind.width,
                             {panel, 0}, places_in(tables, run * kind.width));
    builder.repeat(run * length, (run + 1) * length, [&](const Expr& step) {
      builder.emit(loop::Prefetch{{panel, ahead + step * kind.width}});
      for (int part = 0; part < kind.coding.group; ++part) {
        Expr place = (step * kind.coding.group + part) * kind.width + lane;
        for (const Register& vector : reader.read(step, part)) {
          builder.store({wide, place}, vector);
          place = place + lanes;
        }
      }
    });
  });
  return {.kind = loop::Routine::Kind::helper,
          .name = std::move(name),
          .buffers = ir::joined({wide, panel}, tables),
          .integers = {runs, length, ahead},
          .body = builder.finish()};
}

}  // namespace

void multiply_panel(KernelWriter& writer, const PanelKind& kind, const PanelCall& call) {
  const Known known = {call.stride.constant(), call.sums_stride.constant(),
                       call.runs == 1 && mod(call.length, unroll_factor) == 0};
  const std::string name = name_of(kind, known);
  const int lanes = writer.library.target().lanes(kind.dtype);
  const int routine =
      writer.library.helper(name, [&] { return PanelEmitter(kind, lanes, known).emit(name); });
  loop::Call made = {
      routine,
      ir::joined({call.left, {call.row_offsets, 0}, {call.run_offsets, 0}, call.panel, call.sums},
                 call.tables),
      {call.rows, call.runs, call.length, call.stride, call.sums_stride, call.accumulate,
       call.ahead, call.panel_stride, call.table_stride}};
  std::vector<RowHint> hints = call.hints;
  hints.resize(hint_count(kind), {call.sums, 0});
  for (const auto& [start, distance] : hints) {
    made.buffers.push_back({writer.builder.alias(DType::u8, start), 0});
    made.integers.push_back(distance * static_cast<std::int64_t>(byte_size(start.buffer.dtype)));
  }
  writer.builder.emit(std::move(made));
}

void widen_panel(KernelWriter& writer, const PanelKind& kind, const PanelCall& call,
                 loop::Buffer wide) {
  const std::string name = fmt::format("widen_{}{}", kind.width, to_string(kind.coding));
  const int lanes = writer.library.target().lanes(kind.dtype);
  const int routine = writer.library.helper(name, [&] { return emit_widening(name, kind, lanes); });
  writer.builder.emit(loop::Call{routine,
                                 ir::joined({{wide, 0}, call.panel}, call.tables),
                                 {call.runs, call.length, call.ahead}});
}

}  // namespace plait::schedule::cpu
