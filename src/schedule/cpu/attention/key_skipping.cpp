#include "schedule/cpu/attention/key_skipping.hpp"

namespace plait::schedule::cpu {

KeySkipping::KeySkipping(KernelWriter& writer, const AttentionHead& head, const Panels& panels)
    : writer_(writer), builder_(writer.builder), head_(head), panels_(panels) {
  if (!head.op.offsets_are_hints) return;
  squares_ = builder_.variable(builder_.literal(traits(DType::f32).zero, panels.lanes));
  is_moderate_ = builder_.variable(builder_.literal(traits(DType::boolean).zero));
}

void KeySkipping::add_squares(Register elements) {
  const Register sum = squares_.value();
  builder_.assign(
      sum, builder_.binary(BinaryOp::add, sum, builder_.binary(BinaryOp::mul, elements, elements)));
}

void KeySkipping::look_at(loop::Buffer queries, const Expr& vectors) {
  if (!squares_) return;
  const int lanes = panels_.lanes;
  builder_.repeat(vectors, [&](const Expr& vector) {
    add_squares(builder_.load({queries, vector * lanes + panels_.lane(lanes)}, lanes));
  });
}

void KeySkipping::look_at_keys(const Expr& few) {
  if (!squares_) return;
  const Register sum = *squares_;
  const auto look_at_row = [&](const Expr& extent, const auto& element) {
    for_each_vector_of(writer_, extent, sum.lanes, [&](const Expr& position, Evaluator& evaluator) {
      add_squares(in_existing_lanes(builder_, evaluator.strip(), element(evaluator, position), 0));
    });
  };
  const Expr length = head_.valid_keys().end;
  builder_.when_less(few, length, [&] {
    builder_.repeat(length, [&](const Expr& position) {
      const Expr key = known_below(builder_, position, head_.keys);
      look_at_row(head_.width, [&](const Evaluator& evaluator, const Expr& depth) {
        return head_.key(evaluator, key, depth);
      });
      look_at_row(head_.features, [&](const Evaluator& evaluator, const Expr& feature) {
        return head_.value(evaluator, key, feature);
      });
    });
    builder_.assign(is_moderate_.value(), builder_.literal(traits(DType::boolean).one));
  });
}

void KeySkipping::decide() {
  if (!squares_) return;
  const Register all = builder_.reduce_lanes(BinaryOp::add, *squares_);
  builder_.assign(is_moderate_.value(), builder_.binary(BinaryOp::bit_and, is_moderate_.value(),
                                                        are_moderate(builder_, all)));
}

Range KeySkipping::for_task(const Range& queries) const {
  return from_start_of_tile(head_.keys_in_bounds(queries));
}

Range KeySkipping::for_panel(const Range& queries, Register greatest) const {
  const Range within = head_.keys_within_offsets(queries);
  if (!is_moderate_) return from_start_of_tile(within);
  const auto choose = [&](Register skips, const Expr& hinted, const Expr& otherwise) -> Expr {
    if (hinted == otherwise) return otherwise;
    return builder_.bind(builder_.select(skips, builder_.index(hinted), builder_.index(otherwise)),
                         {.lowest = 0});
  };
  const Register has_real_scores =
      builder_.reduce_lanes(BinaryOp::min, is_real_score(builder_, greatest));
  const Register skips_end = builder_.binary(BinaryOp::bit_and, *is_moderate_, has_real_scores);
  const Range valid = head_.valid_keys();
  return from_start_of_tile(
      {choose(*is_moderate_, within.begin, valid.begin), choose(skips_end, within.end, valid.end)});
}

Range KeySkipping::from_start_of_tile(const Range& keys) const {
  return {builder_.let(floor_div(keys.begin, panels_.height) * panels_.height), keys.end};
}

}  // namespace plait::schedule::cpu
