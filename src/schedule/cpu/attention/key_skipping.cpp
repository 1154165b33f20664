#include "schedule/cpu/attention/key_skipping.hpp"

#include "schedule/cpu/attention/attention_forms.hpp"

namespace plait::schedule::cpu {
namespace {

/// Leaves room for the rounding of the sums that are compared with the hints' limits.
constexpr double hint_margin = 0.1;

}  // namespace

KeySkipping::KeySkipping(KernelWriter& writer, const AttentionHead& head)
    : writer_(writer), builder_(writer.builder), head_(head) {
  if (!head.op.offsets_are_hints) return;
  const int lanes = AttentionInTiles::panel_size(writer.library.target());
  squares_ = builder_.variable(builder_.literal(traits(DType::f32).zero, lanes));
  is_moderate_ = builder_.variable(builder_.literal(traits(DType::boolean).zero));
}

void KeySkipping::look_at(Register elements) {
  const Register sum = squares_.value();
  builder_.assign(sum, builder_.multiply_add(elements, elements, sum));
}

void KeySkipping::look_at_keys(const Expr& few) {
  const Register sum = squares_.value();
  const auto look_at_row = [&](const Expr& extent, const auto& element) {
    for_each_vector(builder_, extent, sum.lanes, [&](const Expr& position, const Strip& strip) {
      const Register x = element(Evaluator(writer_).within(strip), position);
      look_at(strip.mask ? builder_.select(*strip.mask, x, builder_.literal(x, 0)) : x);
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
    const Register all = builder_.reduce_lanes(BinaryOp::add, sum);
    const Register limit = builder_.literal(all, ir::AttentionHints::largest_product * hint_margin);
    builder_.assign(is_moderate_.value(), builder_.compare(CompareOp::less, all, limit));
  });
}

Range KeySkipping::for_task(const Range& queries) const { return head_.keys_in_bounds(queries); }

Range KeySkipping::for_panel(const Range& queries, Register greatest) const {
  Range within = head_.keys_within_offsets(queries);
  if (!is_moderate_) return within;
  const auto choose = [&](Register skips, const Expr& hinted, const Expr& otherwise) -> Expr {
    if (hinted == otherwise) return otherwise;
    return builder_.bind(builder_.select(skips, builder_.index(hinted), builder_.index(otherwise)),
                         {.lowest = 0});
  };
  const Register floor =
      builder_.literal(greatest, ir::AttentionHints::highest_hidden_score * hint_margin);
  const Register has_low_query = builder_.reduce_lanes(
      BinaryOp::max, builder_.compare(CompareOp::less_equal, greatest, floor));
  const Register skips_end = builder_.binary(BinaryOp::bit_and, *is_moderate_,
                                             builder_.unary(UnaryOp::bit_not, has_low_query));
  const Range valid = head_.valid_keys();
  return {choose(*is_moderate_, within.begin, valid.begin),
          choose(skips_end, within.end, valid.end)};
}

}  // namespace plait::schedule::cpu
