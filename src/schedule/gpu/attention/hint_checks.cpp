#include "schedule/gpu/attention/hint_checks.hpp"

namespace plait::schedule::gpu {

HintChecks::HintChecks(KernelWriter& writer, const BackwardHead& head,
                       const AttentionTiling& tiling, const Expr& number, const Expr& heads)
    : writer_(writer),
      builder_(writer.builder),
      head_(head),
      tile_rows_(tiling.rows()),
      tiles_(ceil_div(head.queries * head.group, tile_rows_)) {
  if (!head.op.offsets_are_hints) return;
  flags_ =
      builder_.alias(DType::i32, {writer.scratch(DType::i32, heads * tiles_), number * tiles_});
}

void HintChecks::check(const Expr& first_row) const {
  if (!head_.op.offsets_are_hints) return;
  const Expr item = item_number(writer_);
  const Expr tile = builder_.let(floor_div(first_row, tile_rows_));
  const loop::Address has_passed = {builder_.local(DType::i32, 1), 0};
  const auto refuse = [&] {
    builder_.store(has_passed, builder_.literal(traits(DType::i32).zero));
  };
  const auto check_row = [&](const Expr& columns, const auto& element, const auto& row) {
    const auto square = [&](const Expr& i) {
      const Register x = (head_.*element)(Evaluator(writer_), row, i);
      return builder_.binary(BinaryOp::mul, x, x);
    };
    const Register squares =
        fold(writer_, BinaryOp::add, builder_.literal(traits(DType::f32).zero), columns, square);
    builder_.when(are_moderate(builder_, squares), nullptr, refuse);
  };
  builder_.when_less(item, 1,
                     [&] { builder_.store(has_passed, builder_.literal(traits(DType::i32).one)); });
  builder_.emit(loop::Barrier{});

  builder_.when_less(item, min(head_.queries * head_.group - first_row, tile_rows_), [&] {
    const AttentionHead::Row row = row_of_head(builder_, head_, first_row + item);
    check_row(head_.width, &BackwardHead::query, row);
    check_row(head_.features, &BackwardHead::result_cotangent, row);
    builder_.when(is_real_score(builder_, head_.log_sum_exp(row)), nullptr, refuse);
  });
  const Expr sharers = builder_.let(max(tiles_, 1) * writer_.group_size);
  const Expr first_key = builder_.let(tile * writer_.group_size + item);
  builder_.repeat(ceil_div(head_.keys - first_key, sharers), [&](const Expr& turn) {
    const Expr key = known_below(builder_, first_key + turn * sharers, head_.keys);
    check_row(head_.width, &BackwardHead::key, key);
    check_row(head_.features, &BackwardHead::value, key);
  });
  builder_.emit(loop::Barrier{});
  builder_.when_less(item, 1, [&] { builder_.store({flags_, tile}, builder_.load(has_passed)); });
}

Expr HintChecks::allow_skipping() const {
  if (!head_.op.offsets_are_hints) return 0;
  const Register all =
      fold(writer_, BinaryOp::min, builder_.literal(traits(DType::i32).one), tiles_,
           [&](const Expr& tile) { return builder_.load({flags_, tile}); });
  // After a failure, the flags have not been stored.
  const Register is_set = builder_.compare(CompareOp::equal, all, builder_.literal(all, 1));
  return builder_.bind(builder_.cast(is_set, DType::i64), {0, 1});
}

}  // namespace plait::schedule::gpu
