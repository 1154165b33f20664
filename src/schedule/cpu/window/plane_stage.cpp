#include "schedule/cpu/window/plane_stage.hpp"

#include <utility>

namespace plait::schedule::cpu {
namespace {

/// Takes `vectors` as one row, and gives as many: the first has every `count`-th element from 0 on,
/// the next those from 1 on, and so on.
std::vector<Register> split_phases(loop::Builder& builder, const std::vector<Register>& vectors) {
  const int count = static_cast<int>(vectors.size());
  const int lanes = vectors.front().lanes;
  const auto shuffle = [&](Register a, Register b, const auto& source) {
    std::vector<int> chosen(lanes);
    for (int lane = 0; lane < lanes; ++lane) chosen[lane] = source(lane);
    return builder.shuffle(a, b, std::move(chosen));
  };
  std::vector<Register> phases(count);
  // An even count is halved first, which takes fewer shuffles.
  for (int parity = 0; count % 2 == 0 && parity < 2; ++parity) {
    std::vector<Register> half;
    for (int i = 0; i < count; i += 2) {
      half.push_back(
          shuffle(vectors[i], vectors[i + 1], [&](int lane) { return 2 * lane + parity; }));
    }
    half = split_phases(builder, half);
    for (int i = 0; i < count / 2; ++i) phases[2 * i + parity] = half[i];
  }
  for (int phase = 0; count % 2 == 1 && phase < count; ++phase) {
    phases[phase] = vectors.front();
    for (int i = 1; i < count; ++i) {
      phases[phase] = shuffle(phases[phase], vectors[i], [&](int lane) {
        const int place = lane * count + phase;
        if (place / lanes == i) return lanes + place % lanes;
        return i == 1 && place < lanes ? place : lane;
      });
    }
  }
  return phases;
}

}  // namespace

FixedAxis::FixedAxis(const ir::WindowAxis& axis)
    : kernel(axis.kernel.offset()),
      stride(axis.stride.offset()),
      dilation(axis.dilation.offset()),
      before(axis.before) {}

PlaneStage::PlaneStage(KernelWriter& writer, FixedAxis down, FixedAxis across,
                       const Capacity& capacity, const TotalForm& form)
    : writer_(writer),
      builder_(writer.builder),
      input_(writer.kernel.anchor.value().operand(0)),
      down_(std::move(down)),
      across_(std::move(across)),
      form_(form),
      lanes_(writer.library.target().lanes(form.dtype())),
      phase_pitch_((capacity.columns + across_.reach() / across_.stride + lanes_ - 1) / lanes_ *
                   lanes_),
      plane_pitch_(((capacity.rows - 1) * down_.stride + down_.reach() + 1) * row_pitch()),
      // Lanes that are beyond a row's end read on into the next.
      memory_(writer.scratch(form.dtype(), capacity.planes * plane_pitch_ + 2 * row_pitch())) {}

void PlaneStage::fill(const Expr& plane, const Index& source, const Expr& exists,
                      const PlaneTile& tile) {
  const Expr height = input_.rank() > 3 ? input_.shape().end()[-2] : 1;
  const Expr rows = builder_.let((tile.rows - 1) * down_.stride + down_.reach() + 1);
  const Expr first_row = builder_.let(tile.top * down_.stride - down_.before);
  const Expr begin = builder_.let(min(max(-first_row, 0), rows));
  const Expr end = builder_.let(max(min(height - first_row, rows) * exists, begin));

  const Expr lane = builder_.lanes(lanes_);
  // Down the rows first, so that a mask serves them all.
  builder_.repeat(vectors_under(tile.columns), [&](const Expr& vector) {
    const loop::Buffer to =
        builder_.alias(memory_.dtype, {memory_, plane * plane_pitch_ + vector * lanes_});
    for (const Range& border : {Range{0, begin}, Range{end, rows}}) {
      builder_.repeat(border.begin, border.end, [&](const Expr& row) {
        for (std::int64_t phase = 0; phase < across_.stride; ++phase) {
          builder_.store({to, row * row_pitch() + phase * phase_pitch_ + lane},
                         builder_.literal(form_.identity(), lanes_));
        }
      });
    }
    const Expr start =
        builder_.let((tile.left + vector * lanes_) * across_.stride - across_.before);
    const Expr overhang = max(-start, start + across_.stride * lanes_ - input_.shape().back());
    builder_.when_less(
        0, overhang, [&] { copy_column(to, source, first_row, {begin, end}, start, false); },
        [&] { copy_column(to, source, first_row, {begin, end}, start, true); });
  });
}

void PlaneStage::copy_column(const loop::Buffer& to, const Index& source, const Expr& first_row,
                             const Range& rows, const Expr& start, bool is_inside) {
  const Symbol lane = builder_.lanes(lanes_);
  std::vector<Strip> strips(across_.stride, {lanes_, {lane}});
  for (std::int64_t i = 0; !is_inside && i < across_.stride; ++i) {
    const Register column = builder_.index(start + i * lanes_ + lane, lanes_);
    const Register is_past_start = builder_.compare(CompareOp::less, builder_.index(-1), column);
    strips[i].mask = builder_.binary(
        BinaryOp::bit_and, is_past_start,
        builder_.compare(CompareOp::less, column, builder_.index(input_.shape().back())));
  }
  builder_.repeat(rows.begin, rows.end, [&](const Expr& row) {
    Index line = source;
    if (input_.rank() > 3) {
      line.push_back(known_below(builder_, first_row + row, input_.shape().end()[-2]));
    }
    std::vector<Register> vectors;
    for (const Strip& strip : strips) {
      const Index index = ir::joined(line, {start + std::ssize(vectors) * lanes_ + lane});
      const Register read = Evaluator(writer_).within(strip).evaluate(input_, index);
      const Register pixels = builder_.splat(form_.term(builder_, read), lanes_);
      vectors.push_back(
          strip.mask ? builder_.select(*strip.mask, pixels, builder_.literal(form_.identity()))
                     : pixels);
    }
    vectors = split_phases(builder_, vectors);
    for (std::int64_t phase = 0; phase < across_.stride; ++phase) {
      builder_.store({to, row * row_pitch() + phase * phase_pitch_ + lane}, vectors[phase]);
    }
  });
}

loop::Buffer PlaneStage::window_at(const Expr& plane, const Expr& row, const Expr& column) {
  return builder_.alias(
      memory_.dtype, {memory_, plane * plane_pitch_ + row * down_.stride * row_pitch() + column});
}

Expr PlaneStage::vectors_under(const Expr& columns) const {
  return ceil_div(columns + across_.reach() / across_.stride, lanes_);
}

Expr PlaneStage::tap_across(const Expr& tap) const {
  const Expr column = tap * across_.dilation;
  return mod(column, across_.stride) * phase_pitch_ + floor_div(column, across_.stride);
}

}  // namespace plait::schedule::cpu
