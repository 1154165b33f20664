#include "schedule/cpu/gemm/row_tiles.hpp"

namespace plait::schedule::cpu {

RowTiles::RowTiles(loop::Builder& builder, const Expr& rows, int most_rows)
    : builder_(&builder),
      most_rows_(most_rows),
      count_(builder.let(ceil_div(rows, most_rows))),
      parts_(builder.let(max(count_, 1))),
      least_rows_(builder.let(floor_div(rows, parts_))),
      taller_(builder.let(rows - least_rows_ * parts_)) {}

void RowTiles::for_each(const std::function<void(const Expr&, const Range&)>& body) const {
  builder_->repeat(count_, [&](const Expr& tile) {
    const Expr first = builder_->let(tile * least_rows_ + min(tile, taller_));
    const Expr height = builder_->let(least_rows_ + min(max(taller_ - tile, 0), 1));
    body(tile, {first, first + height});
  });
}

void RowTiles::for_height(const Range& rows, const std::function<void(int)>& body) const {
  branch(most_rows_, rows.end - rows.begin, body);
}

void RowTiles::branch(int most, const Expr& height, const std::function<void(int)>& body) const {
  if (most == 1) {
    body(1);
    return;
  }
  builder_->when_less(
      most - 1, height, [&] { body(most); }, [&] { branch(most - 1, height, body); });
}

}  // namespace plait::schedule::cpu
