// Rounds an operand that is new in each call, and whose blocks run down its columns: the right
// operand of any product, and the left one of a weight's gradient. A tile of one block by some
// columns is copied to the *stage*, in level 1. There each lane is a column, so a norm needs no sum
// across lanes, and a word is made of two rows.

#include <numeric>

#include "ir/packed/rounded_blocks.hpp"
#include "schedule/cpu/algorithms/procedures.hpp"
#include "schedule/cpu/column_rounding.hpp"
#include "schedule/cpu/generators.hpp"
#include "schedule/cpu/tasks.hpp"
#include "schedule/cpu/transposition.hpp"

namespace plait::schedule::cpu {
namespace {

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

  Expr emit() {
    const Expr panels = writer_.on_host(ceil_div(columns_, width_));
    const Split groups = {panels, writer_.on_host(ceil_div(panels, stage_columns / width_))};
    const ir::AxisList nesting = choose_nesting();
    const Shape grid = ir::pick(
        Shape{matrices_.shape()[0], matrices_.shape()[1], ceil_div(depth_, size_), groups.parts},
        nesting);
    const Boxes boxes = share_out(writer_, grid, size_ * stage_columns);
    for_each_point(builder_, grid, boxes.ranges, [&](const Index& point) {
      const Index at = ir::pick(point, ir::inverse_permutation(nesting));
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

  /// Of the loops over the batch, the taps, the blocks and the columns. Tiles follow each other as
  /// they lie in memory. Matrices that overlap, as an image's patches do, take each block together.
  [[nodiscard]] ir::AxisList choose_nesting() const {
    if (is_depth_last_) return {0, 1, 3, 2};
    const Value source = writer_.locate(matrices_, Index(4, 0)).value;
    const bool overlaps = likely(matrices_.type().elements()) > likely(source.type().elements());
    return overlaps ? ir::AxisList{2, 0, 1, 3} : ir::AxisList{0, 1, 2, 3};
  }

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
    builder_.repeat(tile.panels.begin, tile.panels.end, [&](const Expr& panel) {
      const Expr first = (panel - tile.panels.begin) * width_;
      const auto [words, scales] = places(panel, first);
      round_columns(writer_, rounding_, width_, {stage_, first}, words, scales);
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
