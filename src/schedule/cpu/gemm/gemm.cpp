// GEMM, for contractions and convolutions alike. A task goes through K in blocks, and for each
// calls the microkernel on all its rows by one panel at a time. The order of each sum depends on K
// alone, so the tasks may suit the thread count.

#include <algorithm>
#include <tuple>
#include <utility>

#include "ir/packed/quantized_panels.hpp"
#include "schedule/cpu/gemm/task/epilogue.hpp"
#include "schedule/cpu/gemm/task/left_operand.hpp"
#include "schedule/cpu/gemm/task/right_operand.hpp"
#include "schedule/cpu/gemm/task/row_hints.hpp"
#include "schedule/cpu/gemm/tiny_product.hpp"
#include "schedule/cpu/generators.hpp"

namespace plait::schedule::cpu {
namespace {

/// The vector sums that keep two multiply-add units busy, at a latency of four cycles.
constexpr int independent_sums = 8;
/// Decoding quantized weights keeps the units busy too, and needs registers of its own.
constexpr int independent_sums_beside_decoding = 4;
/// With one tile of rows, how far ahead the panels are prefetched. Nearer, it would wait for
/// memory.
constexpr int streamed_bytes = 8192;
/// With fewer registers, codes that are unpacked in them leave room for a tile of only so many
/// rows.
constexpr int registers_for_unpacking = 32;
constexpr int rows_beside_unpacking = 4;
/// A tile with a longer K has time to spare for prefetches.
constexpr int most_steps_without_prefetching = 12;

/// Some whole segments if they are short, and otherwise some steps of one.
struct BlockOfK {
  Range segments;
  Range steps;
  /// 0 for the first block.
  Expr earlier_blocks;
};

class GemmEmitter {
 public:
  GemmEmitter(KernelWriter& writer, const Product& product)
      : writer_(writer),
        builder_(writer.builder),
        product_(product),
        format_(PanelFormat::of(product)),
        lanes_(writer.library.target().lanes(product.dtype)),
        width_(product.width * product.split),
        columns_(product.columns * product.split),
        m_(sym::product(product.rows)),
        k_(find_segments(writer, product, format_)),
        streams_(may_stream() ? writer.on_host(max(min(tile_rows + 1 - m_, 1), 0)) : 0),
        order_(choose_epilogue_order(writer, product)),
        blocks_(choose_cache_blocks()),
        hinted_lines_(choose_hinted_lines()),
        task_(writer, product, blocks_, order_, panels_for_a_single_row()),
        wide_panel_(scratch_for_wide_panel()),
        left_(writer, product, task_, k_, may_stream() ? k_.count() : segments_in_a_block(),
              blocks_.depth),
        right_(writer, product, task_, k_.count() * k_.length, blocks_.depth) {}

  Expr emit() {
    // An empty K still takes one block, which clears the sums.
    const auto split = [&](const Expr& count, std::int64_t most) {
      return Split{count, writer_.on_host(max(ceil_div(count, most), 1))};
    };
    Split groups = split(k_.count(), segments_in_a_block());
    groups.parts = writer_.on_host(max(groups.parts * (1 - streams_), 1));
    const int unit = mod(k_.length, unroll_factor) == 0 ? unroll_factor : 1;
    const Split pieces = format_.is_scaled()
                             ? Split{floor_div(k_.length, unit), 1}
                             : split(floor_div(k_.length, unit), blocks_.depth / unit);
    builder_.repeat(groups.parts, [&](const Expr& group) {
      const Expr first = builder_.let(groups.start(group));
      const Range segments = {first, first + builder_.let(groups.start(group + 1) - first)};
      left_.enter_segments(segments);
      builder_.repeat(pieces.parts, [&](const Expr& piece) {
        const Range units = pieces.range(builder_, piece);
        const Range steps = {units.begin * unit, units.end * unit};
        left_.enter_steps(steps);
        multiply_block({segments, steps, group + piece});
      });
    });
    run_epilogue(writer_, product_, task_, order_);
    return task_.count;
  }

 private:
  /// One tile of rows reads each weight once, and so does best to go through the panels as they lie
  /// in memory, with K in one block. Scaled sums have the same bits either way.
  [[nodiscard]] bool may_stream() const { return format_.is_scaled(); }

  /// A cast runs beside the multiply-adds, but scaling would compete with them in every tile, and
  /// masks take registers. So for many rows, each block of such a panel is unpacked once.
  [[nodiscard]] bool unpacks_once() const {
    if (format_.parts() == 1 || m_ == 1) return false;
    return format_.left != DType::i8 || format_.words() > 1 ||
           writer_.library.target().vector_registers < registers_for_unpacking;
  }

  /// Whether it has fewer columns than the registers allow.
  [[nodiscard]] bool is_narrow() const {
    return product_.width < panel_width(writer_.library.target(), product_.dtype, std::nullopt);
  }

  /// Few columns, or a short K, leave each tile too little work to hide prefetches behind.
  [[nodiscard]] bool should_prefetch() const {
    const bool is_shallow =
        prove_less_equal(k_.count() * k_.length, most_steps_without_prefetching);
    return !blocks_.keeps_right || format_.weights != nullptr || !(is_narrow() || is_shallow);
  }

  /// For a result in cache, the first line of each row is enough to start the CPU's own prefetcher.
  [[nodiscard]] Expr choose_hinted_lines() const {
    const Expr lines = lines_to_prefetch(writer_.kernel, product_, writer_.library.target());
    return writer_.on_host(max(lines, should_prefetch() ? 1 : 0));
  }

  /// Their `depth` counts steps.
  [[nodiscard]] Blocks choose_cache_blocks() const {
    const int positions = format_.is_scaled() && !unpacks_once() ? 1 : format_.parts();
    Blocks blocks = choose_blocks(writer_.library.target(), product_.dtype, width_,
                                  likely(k_.count() * k_.length) * positions, likely(columns_));
    if (product_.form == ir::PanelForm::in_place) blocks = in_place_blocks(blocks);
    if (prove_less_equal(columns_, width_) && is_narrow()) blocks = narrow_blocks(blocks, width_);
    // A block with a scale of its own is never cut.
    blocks.depth = std::max(blocks.depth / positions, product_.block_size / format_.group);
    return suit_epilogue(blocks, writer_.kernel, product_, order_);
  }

  [[nodiscard]] std::optional<loop::Buffer> scratch_for_wide_panel() const {
    if (!unpacks_once()) return std::nullopt;
    return writer_.scratch(format_.unpacked().stored.value_or(product_.dtype),
                           blocks_.depth * format_.parts() * width_);
  }

  /// One row by one panel has too few sums to hide a multiply-add's latency, so a task of one row
  /// takes several panels at a time. 1 if such tasks are rare.
  [[nodiscard]] int panels_for_a_single_row() const {
    // Codes come from memory fastest as one stream, and their dot products keep up with that.
    if (format_.weights != nullptr && format_.is_scaled()) return 1;
    if (product_.form == ir::PanelForm::in_place) return 1;
    const int sums = format_.weights ? independent_sums_beside_decoding : independent_sums;
    const int together = std::max(sums * lanes_ / width_, 1);
    const bool has_enough = !prove_less(floor_div(columns_, width_), together);
    return has_enough && with_unit_symbols(m_) == 1 ? together : 1;
  }

  [[nodiscard]] std::int64_t segments_in_a_block() const {
    const std::int64_t longest = std::max<std::int64_t>(k_.length.bounds().highest, 1);
    return std::max<std::int64_t>(blocks_.depth / longest, 1);
  }

  void multiply_block(const BlockOfK& block) {
    const int together = panels_for_a_single_row();
    Expr first = task_.panels.begin;
    if (together > 1 || (format_.weights != nullptr && m_ != 1 && with_unit_symbols(m_) == 1)) {
      const Expr count = max(min(task_.panels.end, floor_div(columns_, width_)) - first, 0);
      const Expr is_single = max(2 - task_.row_count(), 0);
      const Expr bundles = builder_.let(floor_div(count, together) * is_single);
      builder_.repeat(bundles, [&](const Expr& bundle) {
        // The CPU's own prefetcher keeps up with floats, but not with what takes time to widen.
        const bool prefetches = format_.stored.has_value();
        multiply_panel(writer_, {product_.dtype, width_, together * width_, 1, format_, prefetches},
                       call_on(first + bundle * together, together, block));
      });
      first = first + bundles * together;
    }
    builder_.repeat(first, task_.panels.end,
                    [&](const Expr& panel) { multiply_one_panel(panel, block); });
  }

  /// For `count` panels, from `panel` on.
  MicrokernelCall call_on(const Expr& panel, int count, const BlockOfK& block) {
    const auto& [segments, steps, earlier_blocks] = block;
    const Expr first_step = segments.begin * k_.length + steps.begin;
    const StridedRows sums = task_.sums_of(panel);
    MicrokernelCall call = {.sums = sums.start,
                            .rows = task_.row_count(),
                            .segments = segments.end - segments.begin,
                            .length = steps.end - steps.begin,
                            .sums_stride = sums.stride,
                            .accumulate = earlier_blocks,
                            .table_stride = format_.table_offset(width_, k_.count(), k_.length, 0)};
    left_.describe(call, steps.begin * format_.group);
    const Expr in_table = format_.table_offset(width_, segments.begin, k_.length, steps.begin);
    for (const Value& table : product_.tables) {
      call.tables.push_back(task_.in_batch(table, panel * call.table_stride + in_table));
    }
    right_.describe(call, panel, count, first_step);
    if (may_stream()) {
      const Expr near = streamed_bytes / count / ir::word_bytes;
      call.ahead = builder_.let(call.ahead + streams_ * (near - call.ahead));
    }
    return call;
  }

  [[nodiscard]] std::vector<RowHint> hints_for(const Expr& panel) const {
    if (m_ == 1 || hinted_lines_ == 0) return {};
    const RowHints hints(writer_, product_, task_, left_.first_row());
    std::vector<RowHint> wanted = hints.of_epilogue(panel, order_);
    if (blocks_.keeps_right && !left_.is_packed() && wanted.size() < most_row_hints) {
      wanted.push_back(hints.of_next_task(panel));
    }
    return wanted;
  }

  void multiply_one_panel(const Expr& panel, const BlockOfK& block) {
    MicrokernelCall call = call_on(panel, 1, block);
    Microkernel kind = {product_.dtype, width_, width_, m_ == 1 ? 1 : tile_rows, format_};
    call.hints = hints_for(panel);
    call.hinted_lines = hinted_lines_;
    call.upcoming =
        left_.upcoming(block.segments, block.steps, max(1 - panel + task_.panels.begin, 0));
    if (!should_prefetch()) call.ahead = 0;
    kind.is_strided = product_.form == ir::PanelForm::in_place;
    if (!wide_panel_) return multiply_columns(panel, kind, call);
    Microkernel thin = kind;
    thin.height = rows_beside_unpacking;
    builder_.when_less(
        0, streams_, [&] { multiply_columns(panel, thin, call); },
        [&] {
          read_unpacked(*wide_panel_, kind, call);
          multiply_columns(panel, kind, call);
        });
  }

  /// A short last panel leaves out its empty vectors: all of them if it is known how many there
  /// are, and otherwise only if they are half of it.
  void multiply_columns(const Expr& panel, const Microkernel& kind, const MicrokernelCall& call) {
    const Expr left_over = mod(columns_, width_);
    const auto multiply = [&](std::int64_t columns, const MicrokernelCall& made) {
      Microkernel short_kind = kind;
      short_kind.columns = static_cast<int>(columns);
      multiply_panel(writer_, short_kind, made);
    };
    const std::optional<StridedRows> apart = task_.sums_of_short_panel();
    const auto multiply_whole = [&] {
      right_.with_whole_panel(call, [&](const MicrokernelCall& made) { multiply(width_, made); });
    };
    const auto multiply_last = [&] {
      MicrokernelCall last = right_.in_whole_vectors(call, left_over);
      if (apart) std::tie(last.sums, last.sums_stride) = std::pair(apart->start, apart->stride);
      const Expr columns = ceil_div(left_over, lanes_) * lanes_;
      if (columns.constant()) return multiply(columns.offset(), last);
      const auto vector_by_vector = [&] {
        builder_.repeat(ceil_div(left_over, lanes_), [&](const Expr& vector) {
          MicrokernelCall part = last;
          for (loop::Address* place : {&part.panel, &part.sums})
            place->offset = place->offset + vector * lanes_;
          multiply(lanes_, part);
        });
      };
      builder_.when_less(width_ / 2, left_over, [&] { multiply(width_, last); }, vector_by_vector);
    };
    const bool can_be_shorter = left_over.constant() ? left_over.offset() <= width_ - lanes_
                                                     : product_.form == ir::PanelForm::plain;
    const bool is_like_the_others = !kind.is_strided && !apart && !can_be_shorter;
    if (left_over == 0 || is_like_the_others) return multiply_whole();
    builder_.when_less(panel, floor_div(columns_, width_), multiply_whole, multiply_last);
  }

  /// Unpacks what `call` reads into `wide`, and has it read that.
  void read_unpacked(loop::Buffer wide, Microkernel& kind, MicrokernelCall& call) {
    unpack_panel(writer_, kind, call, wide);
    kind.format = format_.unpacked();
    call.panel = {wide, 0};
    call.length = call.length * format_.parts();
    call.ahead = 0;
    if (format_.is_scaled()) return;
    call.tables = {};
    // The segments may have been apart only for their scales.
    if (find_segments(writer_, product_, kind.format).count() == 1) {
      call.length = call.length * std::exchange(call.segments, 1);
    }
  }

  KernelWriter& writer_;
  loop::Builder& builder_;
  const Product& product_;
  PanelFormat format_;
  int lanes_;
  /// As the microkernel counts them: a column that is split is several.
  int width_;
  Expr columns_;
  Expr m_;
  Segments k_;
  /// 1 if it may stream, and there is only one tile of rows; otherwise 0.
  Expr streams_;
  EpilogueOrder order_;
  Blocks blocks_;
  Expr hinted_lines_;
  GemmTask task_;
  std::optional<loop::Buffer> wide_panel_;
  LeftOperand left_;
  RightOperand right_;
};

}  // namespace

Expr emit_product(KernelWriter& writer, const Product& product) {
  if (product.form == ir::PanelForm::tiny) return emit_tiny_product(writer, product);
  return GemmEmitter(writer, product).emit();
}

}  // namespace plait::schedule::cpu
