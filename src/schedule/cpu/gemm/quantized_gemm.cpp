#include "schedule/cpu/gemm/quantized_gemm.hpp"

#include <fmt/core.h>

#include "ir/packed/quantized_panels.hpp"
#include "schedule/cpu/gemm/gemm_task.hpp"
#include "schedule/cpu/gemm/panel_reader.hpp"
#include "schedule/cpu/gemm/row_tiles.hpp"

namespace plait::schedule::cpu {
namespace {

using loop::Buffer;

/// How far ahead the weights are prefetched. Nearer, a single row would wait for memory.
constexpr int prefetched_words = 2048;

/// What the microkernel is specialized for.
struct QuantizedTile {
  PanelFormat format;
  int width;
  int height;
  /// The positions of K that share their scales.
  std::int64_t block_size;
  std::int64_t sums_stride;
};

/// Multiplies some rows by one panel, along all of K.
class QuantizedMicrokernel {
 public:
  QuantizedMicrokernel(const QuantizedTile& tile, const Target& target)
      : tile_(tile),
        weights_(*tile.format.weights),
        lanes_(target.lanes(DType::f32)),
        steps_(tile.block_size / tile.format.group),
        dot_{target.dot_product == DotProduct::signed_bytes ? DType::i8 : DType::u8,
             /*pairs_fit=*/weights_.bits < 8} {}

  loop::Routine emit(std::string name) {
    lane_ = builder_.lanes(lanes_);
    const RowTiles tiles(builder_, rows_, tile_.height);
    tiles.for_each([&](const Expr& /*number*/, const Range& rows) {
      tiles.for_height(rows, [&](int height) { emit_tile(rows.begin, height); });
    });
    return {.kind = loop::Routine::Kind::helper,
            .name = std::move(name),
            .buffers = ir::joined({left_, left_scales_, left_totals_, panel_, sums_}, tables_),
            .integers = {rows_, blocks_},
            .body = builder_.finish()};
  }

 private:
  struct Row {
    /// As words of four codes.
    Buffer codes;
    /// The position of its first block among those of all rows.
    Expr first_block;
    /// For each vector: the sums so far, and the integer sums of the current block.
    std::vector<Register> sums = {};
    std::vector<Register> dots = {};
  };

  void emit_tile(const Expr& first_row, int height) {
    std::vector<Row> rows;
    for (int i = 0; i < height; ++i) {
      const Expr first_block = builder_.let((first_row + i) * blocks_);
      rows.push_back({builder_.alias(DType::i32, {left_, first_block * tile_.block_size}),
                      first_block,
                      new_variables(builder_.literal(traits(DType::f32).zero, lanes_))});
    }
    builder_.repeat(blocks_, [&](const Expr& block) {
      for (Row& row : rows) start_dots(row, block);
      for (const Buffer& table : tables_) {
        prefetch_row(table, block * tile_.width + prefetched_words / steps_);
      }
      builder_.repeat(steps_, [&](const Expr& step) { add_dots(rows, block * steps_ + step); });
      add_scaled_dots(rows, block);
    });
    for (int row = 0; row < height; ++row) {
      Expr place = (first_row + row) * tile_.sums_stride + lane_;
      for (const Register& sum : rows[row].sums) {
        builder_.store({sums_, place}, sum);
        place = place + lanes_;
      }
    }
  }

  /// One for each vector of a row.
  std::vector<Register> new_variables(Register initial) {
    std::vector<Register> variables(tile_.width / lanes_);
    for (Register& variable : variables) variable = builder_.variable(initial);
    return variables;
  }

  /// The words hold `code + bias`, and the sum of `bias * activation` is taken away beforehand.
  void start_dots(Row& row, const Expr& block) {
    const Register total = builder_.load({left_totals_, row.first_block + block});
    const int bias = bias_in_words(weights_, tables_.size() > 1);
    row.dots = new_variables(builder_.splat(with(BinaryOp::mul, total, -bias), lanes_));
  }

  /// For one word of each column. Each mask leaves four codes that are neighbours along K.
  void add_dots(const std::vector<Row>& rows, const Expr& step) {
    constexpr std::uint32_t in_each_byte = 0x01010101;
    prefetch_row(panel_, step * tile_.width + prefetched_words);
    for (int part = 0; part < weights_.codes_per_byte(); ++part) {
      std::vector<Register> codes = load_row(panel_, step);
      for (Register& x : codes) {
        x = with(BinaryOp::shift_right, x, part * weights_.bits);
        x = with(BinaryOp::bit_and, x, ((1U << weights_.bits) - 1) * in_each_byte);
        x = builder_.bitcast(x, DType::i32);
      }
      for (const Row& row : rows) {
        const Register activations =
            builder_.load({row.codes, step * weights_.codes_per_byte() + part}, lanes_);
        for (std::size_t i = 0; i < codes.size(); ++i) {
          builder_.assign(row.dots[i], builder_.dot(dot_, row.dots[i], codes[i], activations));
        }
      }
    }
  }

  /// The two scales apply one after the other, as their product may be subnormal.
  void add_scaled_dots(const std::vector<Row>& rows, const Expr& block) {
    std::vector<std::vector<Register>> entries;
    for (const Buffer& table : tables_) {
      for (Register& x : entries.emplace_back(load_row(table, block))) {
        x = builder_.cast(x, DType::f32);
      }
    }
    const bool has_offsets = entries.size() > 1 && weights_.shift == ir::BlockShift::offset;
    const bool has_zero_points = entries.size() > 1 && !has_offsets;
    for (const Row& row : rows) {
      const Expr place = row.first_block + block;
      const Register scale = builder_.load({left_scales_, place}, lanes_);
      const Register total =
          builder_.cast(builder_.load({left_totals_, place}, lanes_), DType::f32);
      for (int i = 0; i < std::ssize(row.dots); ++i) {
        Register x = builder_.cast(row.dots[i], DType::f32);
        if (has_zero_points) {
          x = builder_.multiply_add(entries[1][i], builder_.unary(UnaryOp::neg, total), x);
        }
        x = builder_.binary(BinaryOp::mul, x, entries[0][i]);
        if (has_offsets) x = builder_.multiply_add(entries[1][i], total, x);
        builder_.assign(row.sums[i], builder_.multiply_add(x, scale, row.sums[i]));
      }
    }
  }

  /// Of the panel, or of a table.
  std::vector<Register> load_row(const Buffer& buffer, const Expr& row) {
    std::vector<Register> vectors;
    for (int column = 0; column < tile_.width; column += lanes_) {
      vectors.push_back(builder_.load({buffer, row * tile_.width + column + lane_}, lanes_));
    }
    return vectors;
  }

  void prefetch_row(const Buffer& buffer, const Expr& start) {
    for (int column = 0; column < tile_.width; column += elements_in_a_line(buffer.dtype)) {
      builder_.emit(loop::Prefetch{{buffer, start + column}});
    }
  }

  Register with(BinaryOp op, Register x, double y) {
    return builder_.binary(op, x, builder_.literal(x, y));
  }

  QuantizedTile tile_;
  const ir::WeightFormat& weights_;
  int lanes_;
  /// Of a block.
  std::int64_t steps_;
  loop::Dot dot_;
  loop::Builder builder_;
  Expr lane_;

  // The parameters. The left operand is [row][block][position], with a scale and a total for each
  // block of each row.
  Buffer left_ = builder_.new_buffer(DType::i8);
  Buffer left_scales_ = builder_.new_buffer(DType::f32);
  Buffer left_totals_ = builder_.new_buffer(DType::i32);
  Buffer panel_ = builder_.new_buffer(DType::u32);
  Buffer sums_ = builder_.new_buffer(DType::f32);
  std::vector<Buffer> tables_ = tile_.format.new_tables(builder_);
  Symbol rows_ = Symbol::extent("rows");
  Symbol blocks_ = Symbol::extent("blocks");
};

}  // namespace

Expr emit_quantized_gemm(KernelWriter& writer, const Product& product) {
  const Target& target = writer.library.target();
  const Expr& blocks = product.depth.front();
  const std::int64_t block_size = product.depth.back().offset();
  // Four activations take the room of one float.
  const std::int64_t words_of_a_row = likely(blocks) * block_size / ir::word_bytes;
  const GemmTask task(
      writer, product,
      choose_blocks(target, product.dtype, product.width, words_of_a_row, likely(product.columns)));

  const int height = sym::product(product.rows) == 1 ? 1 : quantized_tile_rows(target);
  const QuantizedTile tile = {PanelFormat::of(product), product.width, height, block_size,
                              task.sums_stride};
  const std::string name = fmt::format("dots_{}x{}_in_{}_into_{}{}", tile.height, tile.width,
                                       block_size, tile.sums_stride, to_string(tile.format));
  const int routine =
      writer.library.helper(name, [&] { return QuantizedMicrokernel(tile, target).emit(name); });

  const Expr first_block = task.rows.begin * blocks;
  writer.builder.repeat(task.panels.begin, task.panels.end, [&](const Expr& panel) {
    const Expr entries = panel * blocks * product.width;
    std::vector<loop::Address> buffers = {
        task.in_batch(product.left_source, first_block * block_size),
        task.in_batch(product.left_tables[0], first_block),
        task.in_batch(product.left_tables[1], first_block),
        task.in_batch(product.panels, entries * (block_size / tile.format.group)),
        task.sums_of(panel)};
    for (const Value& table : product.tables) buffers.push_back(task.in_batch(table, entries));
    writer.builder.emit(loop::Call{routine, std::move(buffers), {task.row_count(), blocks}});
  });
  task.run_epilogue();
  return task.count;
}

}  // namespace plait::schedule::cpu
