#include "schedule/cpu/winograd/tile_grid.hpp"

namespace plait::schedule::cpu {

TileShape::TileShape(const ir::Tiling& tiling) {
  for (int axis = 1; axis <= std::ssize(tiling); ++axis) {
    const ir::TileAxis& tiles = tiling[axis - 1];
    if (tiles.groups() > 1) {
      group_axis = axis;
      groups = tiles.groups();
    }
    if (tiles.size() == 1) continue;
    if (column_axis != 0) row_axis = column_axis;
    column_axis = axis;
    rows = columns;
    columns = tiles;
  }
}

TileGrid::TileGrid(KernelWriter& writer, const ir::Tiling& tiling, const Shape& outputs)
    : builder_(writer.builder), tiling_(tiling), shape_(tiling), extents_{outputs.front()} {
  Expr grouped_steps = 1;
  for (int axis = 1; axis <= std::ssize(tiling); ++axis) {
    Expr steps = writer.on_host(tiling[axis - 1].steps(outputs[axis]));
    if (axis == shape_.group_axis) std::swap(steps, grouped_steps);
    extents_ = ir::joined(extents_, {steps, tiling[axis - 1].dilation});
  }
  extents_.push_back(grouped_steps);
}

Expr TileGrid::first_slot(const Expr& tile) const {
  return tile + floor_div(tile, extents_.back()) * (shape_.groups - 1);
}

Expr TileGrid::most_slots(const Expr& tiles) const {
  return tiles + (ceil_div(tiles, max(extents_.back(), 1)) + 1) * (shape_.groups - 1);
}

Index TileGrid::first_output(const Expr& tile) const { return corner(extents_, tile); }

Index TileGrid::first_input(const Expr& slot) const {
  Shape extents = extents_;
  extents.back() = extents.back() + shape_.groups - 1;
  return corner(extents, slot);
}

Index TileGrid::corner(const Shape& extents, const Expr& number) const {
  const Index at = position_in(builder_, extents, number);
  Index position = {at.front()};
  for (std::size_t i = 0; i < tiling_.size(); ++i) {
    const Expr& step = std::ssize(position) == shape_.group_axis ? at.back() : at[2 * i + 1];
    position.push_back(step * (tiling_[i].side * tiling_[i].dilation) + at[2 * i + 2]);
  }
  return position;
}

}  // namespace plait::schedule::cpu
