#include "schedule/cpu/attention/backward/key_sums.hpp"

namespace plait::schedule::cpu {
namespace {

/// Heads are cut into parts until there are so many tasks. More would serve more threads, and each
/// takes the memory of one head's keys and values.
constexpr std::int64_t least_backward_tasks = 16;
/// With fewer, clearing and merging a part's sums would cost more than a twentieth of its time.
constexpr std::int64_t least_panels_of_part = 4;

Expr one_if_at_least(const Expr& x, std::int64_t limit) { return max(min(x + 1 - limit, 1), 0); }

/// A power of two, so that the tasks divide evenly between the usual numbers of threads.
Expr parts_of_head(const Expr& heads, const Expr& panels) {
  const Expr most = min(floor_div(2 * least_backward_tasks - 1, max(heads, 1)),
                        floor_div(panels, least_panels_of_part));
  Expr parts = 1;
  for (std::int64_t more = 1; more < least_backward_tasks; more *= 2) {
    parts = parts + one_if_at_least(most, 2 * more) * more;
  }
  return parts;
}

}  // namespace

KeySums::KeySums(KernelWriter& writer) : writer_(writer), builder_(writer.builder) {
  const Panels layout(writer);
  const auto operands = ir::AttentionOperands::of(*writer.kernel.anchor.value().node);
  const Shape scores = operands.scores_shape();
  heads = operands.batch_shape();
  keys = scores.back();
  panels = writer.on_host(ceil_div(scores.end()[-2], layout.size) * scores.end()[-3]);
  parts = writer.on_host(parts_of_head(product(heads), panels));
  has_parts = writer.on_host(min(parts - 1, 1));
  lanes_ = layout.lanes;
  rows_ = writer.on_host(in_whole(keys, layout.height));

  const Expr slots =
      has_parts * product(heads) * parts + (1 - has_parts) * writer.library.threads();
  for (const KeyCotangent& result : KeyCotangent::needed_by(writer)) {
    const Expr stride = writer.on_host(in_whole(result.columns, lanes_));
    matrices.push_back({result, stride, writer.shared_scratch(DType::f32, slots * rows_ * stride)});
  }
}

Expr KeySums::slot_of_task() const {
  return builder_.let(max(has_parts * writer_.task() + (1 - has_parts) * writer_.worker(), 0));
}

loop::Address KeySums::row(const Matrix& matrix, const Expr& slot, const Expr& key) const {
  return {matrix.slots, (slot * rows_ + key) * matrix.stride};
}

void KeySums::clear(const Expr& slot) const {
  const Expr lane = builder_.lanes(lanes_);
  const Register zero = builder_.literal(traits(DType::f32).zero, lanes_);
  for (const Matrix& matrix : matrices) {
    const loop::Buffer sums = builder_.alias(DType::f32, row(matrix, slot, 0));
    builder_.repeat(rows_ * floor_div(matrix.stride, lanes_), [&](const Expr& vector) {
      builder_.store({sums, vector * lanes_ + lane}, zero);
    });
  }
}

void KeySums::finish(const Index& head, const Expr& first, const Expr& count,
                     const Range& some_keys) const {
  for (const Matrix& matrix : matrices) {
    for_each_point(builder_, {keys}, {some_keys}, [&](const Index& key) {
      const auto finish_vector = [&](const Expr& column, Evaluator& evaluator) {
        const auto of_part = [&](const Expr& part) {
          return evaluator.load({matrix.slots, row(matrix, first + part, key[0]).offset + column});
        };
        const Register sum = builder_.variable(of_part(0));
        builder_.repeat(1, count, [&](const Expr& part) {
          builder_.assign(sum, builder_.binary(BinaryOp::add, sum, of_part(part)));
        });
        matrix.result.store(writer_, evaluator, ir::joined(head, {key[0], column}), sum);
      };
      for_each_vector_of(writer_, matrix.result.columns, lanes_, finish_vector);
    });
  }
}

}  // namespace plait::schedule::cpu
