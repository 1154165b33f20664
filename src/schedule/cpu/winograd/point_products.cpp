#include "schedule/cpu/winograd/point_products.hpp"

#include "schedule/cpu/rounding.hpp"
#include "schedule/cpu/tasks.hpp"
#include "target/tile.hpp"

namespace plait::schedule::cpu {

PointProducts::PointProducts(KernelWriter& writer, const ir::WinogradLayer& layer, int groups,
                             const Expr& most_tiles)
    : writer_(writer),
      builder_(writer.builder),
      balance_(layer.balance),
      product_(Product::of(layer.product).value()),
      format_(PanelFormat::of(product_)),
      channels_(layer.image.shape().back()),
      depth_(channels_ * groups),
      padded_depth_(product(product_.depth)),
      row_offsets_(writer.scratch(DType::i64, most_tiles)) {
  const Expr segments = format_.is_scaled() ? floor_div(padded_depth_, product_.block_size) : 1;
  segment_offsets_ = writer.scratch(DType::i64, segments);
  builder_.repeat(segments,
                  [&](const Expr& i) { builder_.store({segment_offsets_, i}, builder_.index(i)); });
  if (!format_.is_scaled()) return;
  rounded_ = {.floats = writer.scratch(DType::f32, most_tiles * padded_depth_),
              .codes = writer.scratch(DType::i16, most_tiles * padded_depth_),
              .scales = writer.scratch(DType::f32, most_tiles * segments),
              .row_offsets = writer.scratch(DType::i64, most_tiles)};
}

void PointProducts::enter_band(const Expr& tiles, const std::function<Expr(const Expr&)>& start) {
  tiles_ = tiles;
  builder_.repeat(tiles, [&](const Expr& tile) {
    builder_.store({row_offsets_, tile}, builder_.index(start(tile)));
    if (!rounded_) return;
    builder_.store({rounded_->row_offsets, tile},
                   builder_.index(tile * floor_div(padded_depth_, product_.block_size)));
  });
}

void PointProducts::multiply(const Expr& point, const loop::Address& left, const Range& panels,
                             const loop::Address& sums) const {
  const Target& target = writer_.library.target();
  if (rounded_) round(left);

  // K goes in blocks, so that a panel stays in level 1 while the tiles pass by it.
  const std::int64_t unit = rounded_                          ? product_.block_size
                            : mod(depth_, unroll_factor) == 0 ? unroll_factor
                                                              : 1;
  const std::int64_t longest =
      choose_blocks(target, DType::f32, width(), likely(depth_), likely(product_.columns)).depth;
  const Expr units = floor_div(padded_depth_, unit);
  const Split blocks = {units,
                        ceil_div(units, std::max<std::int64_t>(longest * format_.group / unit, 1))};
  const Expr all_panels = ceil_div(product_.columns, width());
  const Expr panel_size = floor_div(padded_depth_, format_.group) * width();
  const Expr skipped = builder_.let((all_panels - (panels.end - panels.begin)) * panel_size);
  const bool prefetches = likely(product_.panels.type().elements()) * std::int64_t{sizeof(float)} >
                          target.level2_bytes / 4;
  // One microkernel serves all layers, whatever their features.
  const Symbol sums_stride = builder_.bind(builder_.index(stride()), {.lowest = 0});

  builder_.repeat(panels.begin, panels.end, [&](const Expr& panel) {
    builder_.repeat(blocks.parts, [&](const Expr& block) {
      const Range k = blocks.range(builder_, block);
      MicrokernelCall call =
          call_on(point * all_panels + panel, {k.begin * unit, k.end * unit}, left);
      call.sums = {sums.buffer, sums.offset + panel * width()};
      call.sums_stride = sums_stride;
      call.accumulate = block;
      // After the task's last panel comes its first one for the next point.
      const Expr steps_left = (panels.end - 1 - panel) + (blocks.parts - 1 - block);
      const Expr is_last = max(1 - steps_left, 0);
      if (prefetches) call.ahead = call.segments * call.length * width() + is_last * skipped;
      multiply_panel(writer_, {DType::f32, width(), width(), tile_rows, format_, prefetches}, call);
    });
  });
}

/// `panel` counts those of all points.
MicrokernelCall PointProducts::call_on(const Expr& panel, const Range& k,
                                       const loop::Address& left) const {
  const auto within = [&](const Value& packed, const Expr& offset) -> loop::Address {
    const loop::Address start = writer_.address_of(packed, Index(packed.rank()));
    return {start.buffer, start.offset + offset};
  };
  const Expr start = panel * padded_depth_ + k.begin;
  MicrokernelCall call = {
      .left = {left.buffer, left.offset + k.begin},
      .row_offsets = row_offsets_,
      .segment_offsets = segment_offsets_,
      .panel = within(product_.panels, floor_div(start, format_.group) * width()),
      .rows = tiles_,
      .segments = 1,
      .length = k.end - k.begin,
      .stride = 1};
  if (!rounded_) return call;
  const std::int64_t size = product_.block_size;
  call.left = {rounded_->codes, k.begin};
  call.left_tables = {{rounded_->scales, floor_div(k.begin, size)}};
  call.row_offsets = rounded_->row_offsets;
  call.tables = {within(product_.tables.front(), floor_div(start, size) * width())};
  call.segments = floor_div(call.length, size);
  call.length = size / format_.group;
  return call;
}

/// Rows that overlap, or that need zeros or a balance, are copied first.
void PointProducts::round(const loop::Address& left) const {
  const Rounded& rounded = rounded_.value();
  const bool is_ready = !balance_ && padded_depth_ == channels_;
  const auto copy_row = [&](const Expr& tile) {
    const Expr start = left.offset + builder_.bind(builder_.load({row_offsets_, tile}));
    const int lanes = writer_.library.target().lanes(DType::f32);
    for_each_vector(builder_, depth_, lanes, [&](const Expr& k, const Strip& strip) {
      Evaluator evaluator = Evaluator(writer_).within(strip);
      Register x = evaluator.load({left.buffer, start + k});
      if (balance_) {
        const Index index = ir::joined(Index(balance_->rank() - 1), {k});
        x = builder_.binary(BinaryOp::mul, x, evaluator.load(writer_.address_of(*balance_, index)));
      }
      evaluator.store({rounded.floats, tile * padded_depth_ + k}, x);
    });
    builder_.repeat(depth_, padded_depth_, [&](const Expr& k) {
      builder_.store({rounded.floats, tile * padded_depth_ + k},
                     builder_.literal(traits(DType::f32).zero));
    });
  };
  if (!is_ready) builder_.repeat(tiles_, copy_row);
  round_blocks(writer_, {DType::i16, product_.block_size},
               is_ready ? left : loop::Address{rounded.floats, 0},
               {{rounded.codes, 0}, {rounded.scales, 0}},
               tiles_ * floor_div(padded_depth_, product_.block_size));
}

}  // namespace plait::schedule::cpu
