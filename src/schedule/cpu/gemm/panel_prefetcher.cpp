#include "schedule/cpu/gemm/panel_prefetcher.hpp"

namespace plait::schedule::cpu {

PanelPrefetcher::PanelPrefetcher(loop::Builder& builder, const Microkernel& kind,
                                 const KnownOfCall& known, const Expr& ahead, const Expr& tiles,
                                 const Expr& length, const Expr& step_stride, int unroll)
    : builder_(&builder),
      kind_(&kind),
      ahead_(ahead),
      unroll_(unroll),
      iterations_(floor_div(length, unroll)) {
  if (!kind.prefetches || !known.looks_ahead) return;
  const PanelFormat& format = kind.format;
  // A single row of scaled blocks streams its weights, a few kilobytes ahead. Memory is then kept
  // busier by a line for each load than by all of a block's lines at once.
  rhythm_ = kind.height == 1 && format.is_scaled() ? Rhythm::each_step : Rhythm::each_iteration;
  const int elements = unroll * format.step_size(kind.width);
  const int line = elements_in_a_line(format.stored.value_or(kind.dtype));
  if (kind.is_strided) {
    // A share is whole steps.
    count_ = builder.let(ceil_div(Expr(unroll), tiles));
    pace_ = step_stride;
    return;
  }
  count_ = builder.let(ceil_div(elements, tiles * line));
  pace_ = builder.let(ceil_div(elements, tiles * count_));
  if (!format.tables.empty() && !format.has_limits()) {
    table_ahead_ = builder.let(format.table_distance(ahead, length));
  }
}

loop::Buffer PanelPrefetcher::enter_segment(loop::Buffer panel,
                                            const std::vector<loop::Address>& tables,
                                            const Expr& tile) const {
  if (table_ahead_) prefetch_table_rows(*builder_, tables, kind_->width, *table_ahead_);
  Expr first = tile * iterations_ * count_;
  // Tiles beyond those that it takes to cover a strided panel start on it again.
  if (kind_->is_strided) first = mod(tile, unroll_) * iterations_ * count_;
  return builder_->alias(panel.dtype, {panel, ahead_ + first * pace_});
}

void PanelPrefetcher::at_iteration(loop::Buffer share, const Expr& iteration) const {
  if (rhythm_ != Rhythm::each_iteration) return;
  const auto prefetch = [&](const Expr& i) {
    const int elements = kind_->is_strided ? kind_->width : 1;
    for (int first = 0; first < elements; first += elements_in_a_line(share.dtype)) {
      builder_->emit(loop::Prefetch{{share, (iteration * count_ + i) * pace_ + first}});
    }
  };
  if (!count_.constant()) return builder_->repeat(count_, prefetch);
  for (int i = 0; i < count_.offset(); ++i) prefetch(i);
}

void PanelPrefetcher::at_step(loop::Buffer share, const Expr& step) const {
  if (rhythm_ != Rhythm::each_step) return;
  const int size = kind_->format.step_size(kind_->width);
  for (int i = 0; i < size; i += elements_in_a_line(share.dtype)) {
    builder_->emit(loop::Prefetch{{share, step * size + i}, /*into_level1=*/true});
  }
}

void prefetch_table_rows(loop::Builder& builder, const std::vector<loop::Address>& rows, int width,
                         const Expr& ahead) {
  for (const auto& [table, offset] : rows) {
    for (int i = 0; i < width; i += elements_in_a_line(table.dtype)) {
      builder.emit(loop::Prefetch{{table, offset + ahead + i}});
    }
  }
}

}  // namespace plait::schedule::cpu
