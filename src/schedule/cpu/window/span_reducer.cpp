#include "schedule/cpu/window/span_reducer.hpp"

#include <algorithm>
#include <numeric>

#include "schedule/emit/loops.hpp"

namespace plait::schedule::cpu {
namespace {

/// A wider kernel is a loop, and shares no loads.
constexpr std::int64_t max_unrolled_taps = 7;

/// Of unknown widths, an image's may well be small, and a signal's is likely long.
int span_for(const Expr& width, std::size_t spatial_axes) {
  const bool may_be_small = !width.constant() && spatial_axes > 1;
  return static_cast<int>(even_part(width, may_be_small ? most_totals / 2 : most_totals));
}

}  // namespace

SpanReducer::SpanReducer(KernelWriter& writer)
    : writer_(writer),
      builder_(writer.builder),
      anchor_(writer.kernel.anchor.value()),
      input_(anchor_.operand(0)),
      pool_(anchor_.as<ir::Pool>()),
      window_(pool_ != nullptr ? pool_->window : anchor_.as<ir::Conv>()->window),
      form_(TotalForm::of(*anchor_.node)),
      width_(anchor_.shape()[window_.size()]),
      length_(span_for(width_, window_.size())) {}

Expr SpanReducer::input_position(std::size_t axis, const Expr& output, const Expr& tap) const {
  return output * window_[axis].stride + tap * window_[axis].dilation - window_[axis].before;
}

std::vector<Register> SpanReducer::reduce(const Span& span, const Evaluator& evaluator) {
  const Register identity = builder_.literal(form_.identity(), evaluator.strip().lanes);
  std::vector<Register> totals(length_);
  for (Register& total : totals) total = builder_.variable(identity);

  Shape outer_taps;
  for (std::size_t axis = 0; axis + 1 < window_.size(); ++axis) {
    outer_taps.push_back(window_[axis].kernel);
  }
  for_each_point(builder_, outer_taps, [&](const Index& taps) {
    add_line_or_padding({span, false, evaluator, totals}, taps);
  });
  return totals;
}

Expr SpanReducer::overhang_at(const Expr& first) const {
  const std::size_t axis = window_.size() - 1;
  const Expr last = first + length_ - 1;
  const Expr reach = input_position(axis, last, window_.back().kernel - 1);
  return max(max(-input_position(axis, first, 0), last + 1 - width_),
             reach + 1 - input_.shape()[axis + 1]);
}

bool SpanReducer::has_fixed_borders() const {
  if (!width_.constant() || !overhang_at(0).constant()) return false;
  const auto is_interior = [&](const Expr& first) {
    return prove_less_equal(overhang_at(first), 0);
  };
  return last_start().offset() <= length_ ||
         (is_interior(length_) && is_interior(last_start() - length_));
}

Expr SpanReducer::last_start() const { return floor_div(width_ - 1, length_) * length_; }

void SpanReducer::add_line_or_padding(const Sums& sums, const Index& taps) {
  const Index& outer = sums.span.outer;
  Index input = {outer.front()};
  std::optional<Register> inside;
  for (std::size_t axis = 0; axis < taps.size(); ++axis) {
    const Expr& position = input.emplace_back(input_position(axis, outer[axis + 1], taps[axis]));
    const Expr& extent = input_.shape()[axis + 1];
    if (prove_less_equal(0, position) && prove_less(position, extent)) continue;
    const Register within = is_within(builder_, position, extent);
    inside = inside ? builder_.binary(BinaryOp::bit_and, *inside, within) : within;
  }
  const auto add_input = [&] { add_line_by_position(sums, {taps, input}); };
  if (!inside) return add_input();
  // A convolution multiplies its padding: that matters if a weight is not finite.
  builder_.when(*inside, add_input, [&] {
    if (pool_ == nullptr) add_line(sums, {taps, std::nullopt});
  });
}

void SpanReducer::add_line_by_position(const Sums& sums, const Line& line) {
  const Span& span = sums.span;
  const auto add_from = [&](const Expr& first, bool is_interior) {
    add_line({{span.outer, first, span.channel}, is_interior, sums.evaluator, sums.totals}, line);
  };
  const auto add_interior = [&] { add_from(span.first, true); };
  if (!has_fixed_borders()) {
    builder_.when_less(
        0, overhang_at(span.first), [&] { add_from(span.first, false); }, add_interior);
    return;
  }
  // In a small image most spans touch a border. Code of their own needs no tests.
  const Expr left_end = prove_less(0, overhang_at(0)) ? length_ : 0;
  const Expr right_start = last_start() + (prove_less(0, overhang_at(last_start())) ? 0 : length_);
  const auto add_left = [&] { add_from(0, false); };
  const auto add_right = [&] { add_from(last_start(), false); };
  builder_.when_less(span.first, left_end, add_left, [&] {
    if (left_end == right_start) {
      add_right();
    } else {
      builder_.when_less(span.first, right_start, add_interior, add_right);
    }
  });
}

void SpanReducer::add_line(Sums sums, const Line& line) {
  const Expr& kernel = window_.back().kernel;
  if (!kernel.constant() || kernel.offset() > max_unrolled_taps) {
    builder_.repeat(kernel, [&](const Expr& tap) { add_taps(sums, line, {tap}); });
    return;
  }
  std::vector<Expr> taps(kernel.offset());
  std::iota(taps.begin(), taps.end(), 0);
  add_taps(sums, line, taps);
}

void SpanReducer::add_taps(Sums& sums, const Line& line, const std::vector<Expr>& taps) {
  std::vector<Register> weights;
  for (std::size_t i = 0; pool_ == nullptr && i < taps.size(); ++i) {
    const Index index = ir::joined(line.taps, {taps[i], 0, sums.span.channel});
    weights.push_back(
        form_.term(builder_, sums.evaluator.load(writer_.address_of(anchor_.operand(1), index))));
  }
  if (!line.input) {
    Register nothing = builder_.literal(form_.identity());
    for (const Register& weight : weights) {
      nothing = builder_.multiply_add(builder_.literal(weight, 0), weight, nothing);
    }
    for (const Register& total : sums.totals) {
      builder_.assign(total, builder_.binary(BinaryOp::add, total, nothing));
    }
    return;
  }
  std::vector<std::pair<Expr, Register>> loaded;
  for (int output = 0; output < length_; ++output) {
    const Register total = sums.totals[output];
    for (std::size_t i = 0; i < taps.size(); ++i) {
      const Expr position = input_position(window_.size() - 1, sums.span.first + output, taps[i]);
      auto found = std::ranges::find(loaded, position, &std::pair<Expr, Register>::first);
      if (found == loaded.end()) {
        found = loaded.emplace(found, position, read_input(sums, line, position));
      }
      builder_.assign(total, pool_ != nullptr
                                 ? builder_.binary(pool_->kind, total, found->second)
                                 : builder_.multiply_add(found->second, weights[i], total));
    }
  }
}

Register SpanReducer::read_input(Sums& sums, const Line& line, const Expr& position) {
  const Expr& width = input_.shape()[window_.size()];
  if (prove_less(position, 0) || prove_less_equal(width, position)) {
    return builder_.literal(form_.identity());
  }

  const Expr multiplier = floor_div(anchor_.shape().back(), input_.shape().back());
  const Expr& feature = sums.span.channel;
  const Expr channel = pool_ != nullptr ? feature : floor_div(feature, multiplier);
  const loop::Address address =
      writer_.address_of(input_, ir::joined(*line.input, {position, channel}));
  if (sums.is_interior || (prove_less_equal(0, position) && prove_less(position, width))) {
    return form_.term(builder_, sums.evaluator.load(address));
  }
  const Register inside = is_within(builder_, position, width);
  const Register element = form_.term(builder_, sums.evaluator.load(address, inside));
  return form_.identity().bits() == 0
             ? element
             : builder_.select(inside, element, builder_.literal(form_.identity()));
}

}  // namespace plait::schedule::cpu
