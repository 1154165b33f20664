#include "schedule/cpu/gemm/task/right_operand.hpp"

#include <utility>

namespace plait::schedule::cpu {
namespace {

/// A matrix's rows may straddle cache lines and crowd into a few sets, which slows each tile by up
/// to a tenth. So many rows repay a copy.
constexpr std::int64_t least_rows_for_a_copy = 72;
/// A copy would wait for a larger matrix, whereas the microkernel prefetches it while it works.
constexpr std::int64_t most_copied_level2s = 4;

}  // namespace

RightOperand::RightOperand(KernelWriter& writer, const Product& product, const GemmTask& task,
                           const Expr& steps, std::int64_t most_steps)
    : writer_(writer),
      product_(product),
      task_(task),
      lanes_(writer.library.target().lanes(product.dtype)),
      steps_(steps),
      step_stride_(PanelFormat::of(product).step_size(product.width * product.split)),
      panel_stride_(steps * step_stride_) {
  if (product.form != ir::PanelForm::in_place) return;
  step_stride_ = product.columns;
  panel_stride_ = product.width;
  copy_ = writer.scratch(product.dtype, most_steps * product.width);
}

void RightOperand::describe(MicrokernelCall& call, const Expr& panel, int count,
                            const Expr& step) const {
  loop::Builder& builder = writer_.builder;
  call.panel = task_.in_batch(product_.panels, panel * panel_stride_ + step * step_stride_);
  call.panel_stride = panel_stride_;
  if (product_.form == ir::PanelForm::in_place) call.step_stride = step_stride_;

  // After the task's last panel comes its first again, one block deeper; after the last block, the
  // next task's first panel.
  const auto is_at_least = [&](const Expr& a, const Expr& b) {
    const Register left = builder.index(a);
    return builder.compare(CompareOp::greater_equal, left, builder.index(b));
  };
  const Expr steps = call.segments * call.length;
  const Register next = builder.index(panel_stride_ * count);
  const Register next_task = builder.index(panel_stride_ * count - step * step_stride_);
  const Register deeper =
      builder.index((task_.panels.begin - panel) * panel_stride_ + steps * step_stride_);
  const Register wrapped = builder.select(is_at_least(step + steps, steps_), next_task, deeper);
  call.ahead =
      builder.bind(builder.select(is_at_least(panel + count, task_.panels.end), wrapped, next));
}

MicrokernelCall RightOperand::in_whole_vectors(MicrokernelCall call, const Expr& columns) const {
  if (!copy_ || (columns.constant() && mod(columns, lanes_) == 0)) return call;
  loop::Builder& builder = writer_.builder;
  const loop::Buffer copy = *copy_;
  const Expr lane = builder.lanes(lanes_);
  // Where their number is not known, the microkernel may take every vector of the panel.
  const std::int64_t vectors =
      ceil_div(columns, lanes_).constant().value_or(product_.width / lanes_);
  const Expr is_long = max(min(columns - product_.width / 2, 1), 0);
  builder.repeat(max(ceil_div(columns, lanes_), is_long * vectors), [&](const Expr& vector) {
    const Expr column = vector * lanes_ + lane;
    const Register positions = builder.index(column, lanes_);
    const Register mask = builder.compare(CompareOp::less, positions, builder.index(columns));
    builder.repeat(call.segments * call.length, [&](const Expr& step) {
      const loop::Address from = {call.panel.buffer,
                                  call.panel.offset + step * step_stride_ + column};
      builder.store({copy, step * vectors * lanes_ + column}, builder.load(from, lanes_, mask));
    });
  });
  return on_copy(std::move(call), vectors);
}

void RightOperand::with_whole_panel(
    const MicrokernelCall& call,
    const std::function<void(const MicrokernelCall&)>& multiply) const {
  if (!copy_ || task_.most_rows < least_rows_for_a_copy) return multiply(call);
  loop::Builder& builder = writer_.builder;
  const loop::Buffer copy = *copy_;
  const auto multiply_copy = [&] {
    const Expr lane = builder.lanes(lanes_);
    builder.repeat(call.segments * call.length, [&](const Expr& step) {
      for (int column = 0; column < product_.width; column += lanes_) {
        const Expr from = call.panel.offset + step * step_stride_ + column + lane;
        builder.store({copy, step * product_.width + column + lane},
                      builder.load({call.panel.buffer, from}, lanes_));
      }
    });
    multiply(on_copy(call, product_.width / lanes_));
  };
  const std::int64_t cached = most_copied_level2s * writer_.library.target().level2_bytes /
                              static_cast<std::int64_t>(byte_size(product_.dtype));
  const Expr room = writer_.on_host(cached - product_.panels.type().elements());
  builder.when_less(
      min(task_.row_count() - least_rows_for_a_copy, room), 0, [&] { multiply(call); },
      multiply_copy);
}

MicrokernelCall RightOperand::on_copy(MicrokernelCall call, std::int64_t vectors) const {
  call.panel = {copy_.value(), 0};
  call.step_stride = vectors * lanes_;
  // A constant would take a microkernel of its own.
  if (call.ahead != 0) call.ahead = writer_.builder.bind(writer_.builder.index(0));
  return call;
}

}  // namespace plait::schedule::cpu
