// Rounds an operand that is new in each call, and whose blocks run down its columns: the right
// operand of any product, and the left one of a weight's gradient. A tile of one block by some
// columns is copied to the *stage*, in level 1. There each lane is a column, so a norm needs no sum
// across lanes, and a word is made of two rows.

#include <fmt/core.h>

#include <limits>
#include <numeric>

#include "ir/packed/rounded_blocks.hpp"
#include "schedule/cpu/algorithms/procedures.hpp"
#include "schedule/cpu/generators.hpp"
#include "schedule/cpu/rounding.hpp"
#include "schedule/cpu/tasks.hpp"
#include "schedule/cpu/transposition.hpp"

namespace plait::schedule::cpu {
namespace {

/// With more, a tile would not stay in level 1. With fewer, it would take too little of each row
/// for the CPU's prefetcher.
constexpr int stage_columns = 64;
/// So many sums of squares hide the latency of a multiply-add.
constexpr int independent_rows = 4;

/// The helper, which computes for some columns of the stage what the composite's body does, but for
/// the last bits of a norm.
class ColumnRounder {
 public:
  /// The words of a right operand go straight to their panel, and those of a left one to memory
  /// that is as wide as the stage.
  ColumnRounder(std::int64_t block_size, int columns, bool is_right, int lanes)
      : size_(block_size),
        columns_(columns),
        is_right_(is_right),
        lanes_(lanes),
        lane_(builder_.lanes(lanes)) {}

  loop::Routine emit(std::string name) {
    builder_.repeat(columns_ / lanes_, [&](const Expr& vector) {
      builder_.store({scales_, vector * lanes_ + lane_}, scale_of(vector * lanes_ + lane_));
    });
    store_words();
    return {.kind = loop::Routine::Kind::helper,
            .name = std::move(name),
            .buffers = {stage_, words_, scales_},
            .body = builder_.finish()};
  }

 private:
  /// Nearly always f32 holds the squares. If in any lane it does not, they are summed again in f64.
  Register scale_of(const Expr& column) {
    const auto filled = [&](double x) {
      return builder_.literal(Scalar::from_double(DType::f32, x), lanes_);
    };
    std::vector<Register> sums(independent_rows);
    // Subnormal sums are slow on some CPUs.
    for (Register& sum : sums) sum = builder_.variable(filled(std::numeric_limits<float>::min()));
    const Register largest = builder_.variable(filled(0));
    builder_.repeat(size_ / independent_rows, [&](const Expr& group) {
      std::optional<Register> peak;
      for (int i = 0; i < independent_rows; ++i) {
        const Register x = builder_.unary(UnaryOp::abs, load(group * independent_rows + i, column));
        builder_.assign(sums[i], builder_.multiply_add(x, x, sums[i]));
        peak = peak ? greater(builder_, *peak, x) : x;
      }
      builder_.assign(largest, greater(builder_, *peak, largest));
    });
    Register squares = sums.front();
    for (int i = 1; i < independent_rows; ++i) {
      squares = builder_.binary(BinaryOp::add, squares, sums[i]);
    }
    const double norm = is_right_ ? ir::right_norm : ir::left_norm;
    const Register scale =
        builder_.variable(with(BinaryOp::mul, builder_.unary(UnaryOp::sqrt, squares), 1 / norm));
    builder_.when(any_lane(builder_, is_out_of_range(squares, largest)), [&] {
      const Register wide = builder_.variable(builder_.literal(traits(DType::f64).zero, lanes_));
      builder_.repeat(size_, [&](const Expr& row) {
        const Register x = builder_.cast(load(row, column), DType::f64);
        builder_.assign(wide, builder_.multiply_add(x, x, wide));
      });
      const Register exact = with(BinaryOp::div, builder_.unary(UnaryOp::sqrt, wide), norm);
      builder_.assign(scale, builder_.select(is_out_of_range(squares, largest),
                                             builder_.cast(exact, DType::f32), scale));
    });
    const Register least = with(BinaryOp::div, largest, std::numeric_limits<std::int16_t>::max());
    return normal_or_nan(builder_, greater(builder_, least, scale));
  }

  /// Zeros are common, and any scale suits them.
  Register is_out_of_range(Register squares, Register largest) {
    const auto is = [&](Register x, CompareOp op, double y) {
      return builder_.compare(op, x, builder_.literal(x, y));
    };
    const Register is_small = is(squares, CompareOp::less, least_exact_squares);
    const Register is_tiny =
        builder_.binary(BinaryOp::bit_and, is_small, is(largest, CompareOp::greater, 0));
    return builder_.binary(BinaryOp::bit_or, is_tiny,
                           is(squares, CompareOp::greater, std::numeric_limits<float>::max()));
  }

  void store_words() {
    std::vector<Register> factors;
    for (int column = 0; column < columns_; column += lanes_) {
      const Register scale = builder_.load({scales_, column + lane_}, lanes_);
      factors.push_back(builder_.binary(BinaryOp::div, builder_.literal(scale, 1), scale));
    }
    const int stride = is_right_ ? columns_ : stage_columns;
    builder_.repeat(size_ / 2, [&](const Expr& step) {
      for (int column = 0; column < columns_; column += lanes_) {
        const auto bits_of = [&](const Expr& row) {
          return rounded_bits(builder_, load(row, column + lane_), factors[column / lanes_]);
        };
        const Register low = with(BinaryOp::bit_and, bits_of(2 * step), 0xffff);
        const Register high = with(BinaryOp::shift_left, bits_of(2 * step + 1), 16);
        builder_.store({words_, step * stride + column + lane_},
                       builder_.binary(BinaryOp::bit_or, low, high));
      }
    });
  }

  Register load(const Expr& row, const Expr& column) {
    return builder_.load({stage_, row * stage_columns + column}, lanes_);
  }

  Register with(BinaryOp op, Register x, double y) {
    return builder_.binary(op, x, builder_.literal(x, y));
  }

  std::int64_t size_;
  int columns_;
  bool is_right_;
  int lanes_;
  loop::Builder builder_;
  Expr lane_;

  loop::Buffer stage_ = builder_.new_buffer(DType::f32);
  loop::Buffer words_ = builder_.new_buffer(DType::i32);
  loop::Buffer scales_ = builder_.new_buffer(DType::f32);
};

class TileRoundingEmitter {
 public:
  explicit TileRoundingEmitter(KernelWriter& writer)
      : writer_(writer),
        builder_(writer.builder),
        results_(results_of(writer.kernel.anchor.value().node)),
        matrices_(results_.front().operand(0)),
        rounding_(ir::TileRounding::of(*results_.front().node).value()),
        size_(rounding_.block_size),
        depth_(matrices_.shape()[2]),
        columns_(matrices_.shape()[3]),
        lanes_(writer.library.target().lanes(DType::f32)),
        width_(rounding_.panel_width.value_or(width_for_left())),
        is_depth_last_(has_depth_last()),
        stage_(writer.scratch(DType::f32, in_whole_vectors(size_) * stage_columns)),
        spare_(writer.scratch(DType::f32, in_whole_vectors(size_) * (stage_columns / 2))),
        scales_(writer.scratch(DType::f32, stage_columns)) {}

  /// Tiles follow each other as they lie in memory.
  Expr emit() {
    const Expr panels = writer_.on_host(ceil_div(columns_, width_));
    const Split groups = {panels, writer_.on_host(ceil_div(panels, stage_columns / width_))};
    const ir::AxisList nesting = is_depth_last_ ? ir::AxisList{0, 1, 3, 2} : ir::axis_range(0, 4);
    const Shape grid = ir::pick(
        Shape{matrices_.shape()[0], matrices_.shape()[1], ceil_div(depth_, size_), groups.parts},
        nesting);
    const Boxes boxes = share_out(writer_, grid, size_ * stage_columns);
    for_each_point(builder_, grid, boxes.ranges, [&](const Index& point) {
      const Index at = ir::pick(point, nesting);
      const Tile tile = {at[0], at[1], at[2], groups.range(builder_, at[3])};
      fill_stage(tile);
      rounding_.panel_width ? store_panels(tile) : store_rows(tile);
    });
    return boxes.tasks;
  }

 private:
  struct Tile {
    Expr batch;
    Expr tap;
    Expr block;
    Range panels;
  };

  /// A left operand has no panels, but its columns are taken in such groups too.
  [[nodiscard]] int width_for_left() const {
    const std::int64_t vectors = ceil_div(columns_, lanes_).constant().value_or(1);
    return static_cast<int>(std::gcd(vectors * lanes_, stage_columns));
  }

  [[nodiscard]] Expr in_whole_vectors(const Expr& count) const {
    return ceil_div(count, lanes_) * lanes_;
  }

  /// Whether neighbours along K are nearer in memory than those of a row.
  [[nodiscard]] bool has_depth_last() const {
    const auto distance = [&](int axis) {
      Index next(4, 0);
      next[axis] = 1;
      const auto offset = [&](const Index& index) {
        return writer_.locate(matrices_, index).offset();
      };
      return std::abs(likely(offset(next) - offset(Index(4, 0))));
    };
    return depth_ != 1 && (columns_ == 1 || distance(2) < distance(3));
  }

  [[nodiscard]] Range columns_of(const Tile& tile) const {
    const Expr end = tile.panels.end * width_;
    return {tile.panels.begin * width_, mod(columns_, width_) == 0 ? end : min(end, columns_)};
  }

  [[nodiscard]] Expr terms_of(const Tile& tile) const {
    return mod(depth_, size_) == 0 ? Expr(size_) : min(depth_ - tile.block * size_, size_);
  }

  /// What lies beyond the matrix is zeros.
  void fill_stage(const Tile& tile) {
    const Expr terms = builder_.let(terms_of(tile));
    const Expr end = tile.panels.end * width_;
    builder_.when_less(min(terms - size_, in_whole_vectors(columns_of(tile).end) - end), 0,
                       [&] { clear(stage_, in_whole_vectors(size_) * stage_columns); });
    is_depth_last_ ? copy_columns(tile, terms) : copy_rows(tile, terms);
  }

  void clear(loop::Buffer buffer, const Expr& elements) {
    for_each_padded_vector(builder_, elements, lanes_, [&](const Expr& position) {
      builder_.store({buffer, position}, builder_.literal(traits(DType::f32).zero, lanes_));
    });
  }

  /// Stores a whole vector, with zeros in the lanes that `strip` lacks.
  void copy_vector(const Tile& tile, const Expr& term, const Expr& column, const Strip& strip,
                   const loop::Address& to) {
    Register x =
        Evaluator(writer_).within(strip).evaluate(matrices_, {tile.batch, tile.tap, term, column});
    if (strip.mask) x = builder_.select(*strip.mask, x, builder_.literal(x, 0));
    builder_.store(to, builder_.splat(x, lanes_));
  }

  void copy_rows(const Tile& tile, const Expr& terms) {
    const Range columns = columns_of(tile);
    const Range vectors = {tile.panels.begin * (width_ / lanes_),
                           builder_.let(ceil_div(columns.end, lanes_))};
    builder_.repeat(terms, [&](const Expr& row) {
      const Expr term = known_below(builder_, tile.block * size_ + row, depth_);
      for_each_vector(builder_, columns_, lanes_, vectors,
                      [&](const Expr& column, const Strip& strip) {
                        copy_vector(tile, term, column, strip,
                                    {stage_, row * stage_columns + column - columns.begin});
                      });
    });
  }

  /// A vector's worth of columns at a time are copied as they lie, and then transposed.
  void copy_columns(const Tile& tile, const Expr& terms) {
    const Range columns = columns_of(tile);
    const Expr pitch = in_whole_vectors(size_);
    builder_.repeat(ceil_div(columns.end - columns.begin, lanes_), [&](const Expr& vector) {
      const Expr first = builder_.let(columns.begin + vector * lanes_);
      const Expr count = mod(columns_, lanes_) == 0 ? Expr(lanes_) : min(columns_ - first, lanes_);
      builder_.when_less(count, lanes_, [&] { clear(spare_, pitch * lanes_); });
      builder_.repeat(count, [&](const Expr& line) {
        const Expr column = known_below(builder_, first + line, columns_);
        for_each_vector(builder_, terms, lanes_, [&](const Expr& row, const Strip& strip) {
          copy_vector(tile, tile.block * size_ + row, column, strip, {spare_, line * pitch + row});
        });
      });
      transpose(writer_, lanes_, {{spare_, 0}, pitch}, lanes_, terms,
                {{stage_, vector * lanes_}, stage_columns});
    });
  }

  /// `places` gives where the words and the scales go, for a panel and its first column in the
  /// stage.
  void round_panels(const Tile& tile, const auto& places) {
    const bool is_right = rounding_.panel_width.has_value();
    const std::string name =
        fmt::format("round_{}_by_{}_{}", size_, width_, is_right ? "to_panel" : "to_words");
    const int helper = writer_.library.helper(
        name, [&] { return ColumnRounder(size_, width_, is_right, lanes_).emit(name); });
    builder_.repeat(tile.panels.begin, tile.panels.end, [&](const Expr& panel) {
      const Expr first = (panel - tile.panels.begin) * width_;
      const auto [words, scales] = places(panel, first);
      builder_.emit(loop::Call{helper, {{stage_, first}, words, scales}, {}});
    });
  }

  void store_panels(const Tile& tile) {
    round_panels(tile, [&](const Expr& panel, const Expr& /*first*/) {
      const Index index = {tile.batch, panel, tile.tap, tile.block, 0};
      return std::pair(writer_.address_of(results_[0], ir::joined(index, {0})),
                       writer_.address_of(results_[1], index));
    });
  }

  /// A left operand has each block's codes together, so its words are transposed.
  void store_rows(const Tile& tile) {
    const loop::Buffer words = builder_.alias(DType::i32, {spare_, 0});
    round_panels(tile, [&](const Expr& /*panel*/, const Expr& first) {
      return std::pair(loop::Address{words, first}, loop::Address{scales_, first});
    });
    const Range columns = columns_of(tile);
    const Index index = {tile.batch, tile.tap, tile.block, columns.begin};
    const Expr count = builder_.let(columns.end - columns.begin);
    const loop::Buffer codes =
        builder_.alias(DType::i32, writer_.address_of(results_[0], ir::joined(index, {0})));
    transpose_exactly(writer_, {{words, 0}, stage_columns}, size_ / 2, count,
                      {{codes, 0}, size_ / 2});
    const loop::Address scales = writer_.address_of(results_[1], index);
    for_each_vector(builder_, count, lanes_, [&](const Expr& column, const Strip& strip) {
      builder_.store({scales.buffer, scales.offset + column},
                     builder_.load({scales_, column}, lanes_), strip.mask);
    });
  }

  KernelWriter& writer_;
  loop::Builder& builder_;
  /// The words or the codes, and the scales.
  std::vector<Value> results_;
  Value matrices_;
  ir::TileRounding rounding_;
  std::int64_t size_;
  Expr depth_;
  Expr columns_;
  int lanes_;
  int width_;
  bool is_depth_last_;
  loop::Buffer stage_;
  /// For what is about to be transposed: columns on their way in, or words on their way out.
  loop::Buffer spare_;
  loop::Buffer scales_;
};

}  // namespace

Expr emit_tile_rounding(KernelWriter& writer) { return TileRoundingEmitter(writer).emit(); }

}  // namespace plait::schedule::cpu
