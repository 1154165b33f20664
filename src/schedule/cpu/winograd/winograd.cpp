// A task takes a band of tiles to their points, multiplies each point by its weights, and takes the
// sums back for the epilogue. The band stays in level 2, so only the two images go through memory.
// All the arithmetic is in helpers that the layers share.

#include "ir/packed/winograd.hpp"

#include <algorithm>

#include "schedule/cpu/generators.hpp"
#include "schedule/cpu/tasks.hpp"
#include "schedule/cpu/winograd/band_prefetcher.hpp"
#include "schedule/cpu/winograd/line_transform.hpp"
#include "schedule/cpu/winograd/point_products.hpp"
#include "schedule/cpu/winograd/winograd_guard.hpp"
#include "schedule/node_traits.hpp"
#include "target/tile.hpp"

namespace plait::schedule::cpu {
namespace {

/// Each band reads all the weights. With fewer tiles it would wait for them: from level 2 or 3, and
/// if they are larger than level 2, from memory.
constexpr std::int64_t least_band_tiles = 24;
constexpr std::int64_t least_band_tiles_for_large_weights = 60;
/// More would spare little, and leave threads uneven shares.
constexpr std::int64_t most_band_tiles = 96;

/// The most tiles of a band, in whole register tiles.
std::int64_t choose_band_tiles(const Target& target, const ir::WinogradLayer& layer) {
  const std::int64_t point_bytes = point_count(layer.tiling) * std::int64_t{sizeof(float)};
  const std::int64_t channels = likely(layer.image.shape().back());
  const std::int64_t features = likely(layer.product.shape().back());
  const std::int64_t weight_bytes =
      point_bytes * TileShape(layer.tiling).groups * channels * features;
  const std::int64_t fitting =
      target.level2_bytes / 4 / (point_bytes * std::max(channels, features));
  const std::int64_t least = weight_bytes > 2 * target.level2_bytes
                                 ? least_band_tiles_for_large_weights
                                 : least_band_tiles;
  return std::clamp(fitting, least, most_band_tiles) / tile_rows * tile_rows;
}

Shape zeros_before(const ir::Window& window) {
  Shape before = {0};
  for (const ir::WindowAxis& axis : window) before.push_back(axis.before);
  return before;
}

class WinogradEmitter {
 public:
  explicit WinogradEmitter(KernelWriter& writer)
      : writer_(writer),
        builder_(writer.builder),
        layer_(writer.kernel.anchor.value()),
        outputs_(writer.kernel.anchor.value().shape()),
        channels_(layer_.image.shape().back()),
        shape_(layer_.tiling),
        grid_(writer, layer_.tiling, outputs_),
        all_tiles_(writer.on_host(grid_.tiles())),
        band_tiles_(choose_band_tiles(writer.library.target(), layer_)),
        most_tiles_(writer.on_host(min(all_tiles_, band_tiles_))),
        most_slots_(writer.on_host(grid_.most_slots(most_tiles_))),
        inputs_(writer, layer_.image, zeros_before(layer_.window), shape_,
                winograd_matrices(shape_.rows).input, winograd_matrices(shape_.columns).input),
        products_(writer, layer_, shape_.groups, most_tiles_),
        guard_(writer, layer_, inputs_),
        point_stride_(writer.on_host(
            odd_lines(max(most_slots_ * channels_, most_tiles_ * products_.stride())))),
        points_(writer.scratch(DType::f32, point_stride_ * (shape_.points() + 1))),
        magnitudes_(writer.scratch(DType::i32, magnitudes_of(most_slots_))),
        halfway_(writer.scratch(DType::f32, products_.stride() * shape_.points())),
        pixels_(writer.scratch(DType::f32, products_.stride() * shape_.points())) {}

  Expr emit() {
    const Expr tasks = choose_task();
    const Expr first_slot = builder_.let(grid_.first_slot(tiles_.begin));
    const auto slot_of = [&](const Expr& row) {
      return grid_.first_slot(tiles_.begin + row) - first_slot;
    };
    const Expr rows = builder_.let(tiles_.end - tiles_.begin);
    const Expr slots = builder_.let(slot_of(rows - 1) + shape_.groups);

    // The sums of each point take the place of the point before it, which is still in cache.
    builder_.repeat(slots, [&](const Expr& slot) {
      inputs_.transform(grid_.first_input(first_slot + slot),
                        {points_, point_stride_ + slot * channels_}, point_stride_,
                        loop::Address{magnitudes_, magnitudes_of(slot)});
    });
    products_.enter_band(rows, [&](const Expr& row) { return slot_of(row) * channels_; });
    const BandPrefetcher prefetcher(writer_, layer_.tiling, layer_.image,
                                    grid_.first_output(tiles_.begin),
                                    inputs_.in_image(grid_.first_input(first_slot + slots)), rows);
    builder_.repeat(shape_.points(), [&](const Expr& point) {
      prefetcher.before_product(point);
      products_.multiply(point, {points_, (point + 1) * point_stride_}, panels_,
                         {points_, point * point_stride_});
    });
    builder_.repeat(rows, [&](const Expr& row) {
      const OutputTile tile = transform_back(row);
      guard_.correct(tile, {magnitudes_, magnitudes_of(slot_of(row))});
      run_epilogue(tile);
    });
    return tasks;
  }

 private:
  /// So many `floats`, in an odd number of cache lines, so that the points share no set of a cache.
  static Expr odd_lines(const Expr& floats) {
    const Expr line = elements_in_a_line(DType::f32);
    return (ceil_div(floats, line * 2) * 2 + 1) * line;
  }

  [[nodiscard]] Expr magnitudes_of(const Expr& slots) const {
    return slots * shape_.rows.size() * magnitudes_in_a_line;
  }

  /// Threads share out the tiles. If those are too few, they share out the panels too, and each
  /// transforms the inputs for itself. Gives the number of tasks.
  Expr choose_task() {
    const Expr& threads = writer_.library.threads();
    const Expr panels = ceil_div(outputs_.back(), products_.width());
    const Expr full_bands = max(floor_div(all_tiles_, least_band_tiles), 1);
    const Split parts = {panels, writer_.on_host(min(panels, ceil_div(threads, full_bands)))};
    const Expr sharers = writer_.on_host(ceil_div(threads, parts.parts));
    const Expr units = writer_.on_host(ceil_div(all_tiles_, tile_rows));
    const Expr even = ceil_div(ceil_div(units, band_tiles_ / tile_rows), sharers) * sharers;
    const Split bands = {units, writer_.on_host(min(even, units))};

    const Index task = position_in(builder_, {parts.parts, bands.parts}, writer_.task());
    panels_ = parts.range(builder_, task[0]);
    const Range band = bands.range(builder_, task[1]);
    tiles_ = {band.begin * tile_rows, builder_.let(min(band.end * tile_rows, all_tiles_))};
    return parts.parts * bands.parts;
  }

  OutputTile transform_back(const Expr& row) {
    const Expr stride = products_.stride();
    const Expr first = panels_.begin * products_.width();
    const int lanes = writer_.library.target().lanes(DType::f32);
    const Expr end = builder_.let(min(panels_.end * products_.width(), outputs_.back()));
    const Expr count =
        prove_less_equal(outputs_.back(), products_.width()) ? outputs_.back() : end - first;
    const Expr features = max(builder_.let(ceil_div(count, lanes)), 1) * lanes;
    const int size = shape_.columns.size();
    PixelLines sums = {{points_, row * stride + first}, 0, point_stride_};
    if (shape_.row_axis) {
      transform_lines(writer_, winograd_matrices(shape_.rows).output, size, features,
                      {sums.start, point_stride_, point_stride_ * size},
                      {{halfway_, 0}, stride, stride * size});
      sums = {{halfway_, 0}, stride * size, stride};
    }
    transform_lines(writer_, winograd_matrices(shape_.columns).output, shape_.rows.side, features,
                    sums, {{pixels_, first}, stride * shape_.columns.side, stride});

    const Index corner = grid_.first_output(tiles_.begin + row);
    const auto within_image = [&](int axis, const ir::TileAxis& tiles) {
      return builder_.let(min(ceil_div(outputs_[axis] - corner[axis], tiles.dilation), tiles.side));
    };
    return {.corner = corner,
            .rows = shape_.row_axis ? within_image(*shape_.row_axis, shape_.rows) : 1,
            .columns = within_image(shape_.column_axis, shape_.columns),
            .features = {first, end},
            .pixels = pixels_,
            .stride = stride};
  }

  void run_epilogue(const OutputTile& tile) {
    // Two vectors at a time hide each other's latency.
    int lanes = 2 * writer_.library.target().lanes(DType::f32);
    if (mod(outputs_.back(), lanes) != 0 || products_.width() % lanes != 0) lanes /= 2;
    const Range vectors = {floor_div(tile.features.begin, lanes),
                           ceil_div(tile.features.end, lanes)};
    for_each_output(tile, [&](const Index& index, const Expr& pixel) {
      for_each_vector(builder_, outputs_.back(), lanes, vectors,
                      [&](const Expr& feature, const Strip& strip) {
                        Evaluator(writer_).within(strip).finish_anchor(
                            ir::joined(index, {feature}),
                            builder_.load({tile.pixels, pixel * tile.stride + feature}, lanes));
                      });
    });
  }

  /// The body gets each output's index but for the feature, and its number in the tile.
  void for_each_output(const OutputTile& tile,
                       const std::function<void(const Index&, const Expr&)>& body) {
    Index index = tile.corner;
    const auto move = [&](int axis, const Expr& distance) {
      index[axis] = known_below(builder_, tile.corner[axis] + distance, outputs_[axis]);
    };
    builder_.repeat(tile.rows, [&](const Expr& row) {
      if (shape_.row_axis) move(*shape_.row_axis, row * shape_.rows.dilation);
      builder_.repeat(tile.columns, [&](const Expr& column) {
        move(shape_.column_axis, column * shape_.columns.dilation);
        when_plane_exists(index, [&] { body(index, row * shape_.columns.side + column); });
      });
    });
  }

  /// The phases of a dilated axis may reach past the last plane.
  void when_plane_exists(const Index& index, const std::function<void()>& body) {
    if (shape_.planes() == 1) return body();
    const int axis = shape_.group_axis.value();
    builder_.when_less(index[axis], outputs_[axis], body);
  }

  KernelWriter& writer_;
  loop::Builder& builder_;
  ir::WinogradLayer layer_;
  Shape outputs_;
  Expr channels_;
  TileShape shape_;
  TileGrid grid_;
  Expr all_tiles_;
  std::int64_t band_tiles_;
  Expr most_tiles_;
  Expr most_slots_;
  InputTiles inputs_;
  PointProducts products_;
  WinogradGuard guard_;
  Expr point_stride_;
  /// For each point, [slots, channels] and later [tiles, features].
  loop::Buffer points_;
  loop::Buffer magnitudes_;
  /// One tile on its way back, and its outputs.
  loop::Buffer halfway_;
  loop::Buffer pixels_;
  /// Those of the running task.
  Range tiles_;
  Range panels_;
};

}  // namespace

Expr emit_winograd(KernelWriter& writer) { return WinogradEmitter(writer).emit(); }

}  // namespace plait::schedule::cpu
