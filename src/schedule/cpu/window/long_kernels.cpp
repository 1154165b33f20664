// The kernel is cut into blocks of a few lines, which fit in the level 2 cache with the pixels
// under them. For each vector of channels, one pass over a block keeps a sum for each output in
// registers. So both operands come from memory once.

#include "schedule/cpu/window/long_kernels.hpp"

#include <algorithm>

#include "base/memory.hpp"
#include "ir/packed/rounded_blocks.hpp"
#include "ir/windows.hpp"
#include "schedule/cpu/tasks.hpp"
#include "schedule/cpu/window/totals.hpp"

namespace plait::schedule::cpu {
namespace {

/// Each output of a line has a register.
constexpr std::int64_t most_line_outputs = 9;
constexpr std::int64_t least_taps_for_an_output = 4;
/// The terms that are added in one precision before their sum moves on: taps into a block's sum,
/// and blocks into a part's. More would drift.
constexpr std::int64_t most_terms = 256;
/// More parts would keep more threads busy, and leave more sums to add.
constexpr std::int64_t wanted_parts = 16;
/// For the kernel's element, an input's, and addresses.
constexpr int spare_registers = 4;

Shape taps_of(const ir::Window& window) {
  Shape taps;
  for (const ir::WindowAxis& axis : window) taps.push_back(axis.kernel);
  return taps;
}

/// How the work is cut, which follows from the shapes alone, and where the parts' sums lie.
struct Parts {
  explicit Parts(KernelWriter& writer)
      : anchor(writer.kernel.anchor.value()),
        window(anchor.as<ir::Conv>()->window),
        taps(taps_of(window)),
        outputs(ir::spatial_extents(anchor.shape())),
        channels(anchor.shape().back()),
        dtype(widened(anchor.dtype())),
        lanes(lanes_for(channels, writer.library.target().lanes(dtype))) {
    // A block is being read while the next arrives, and a strided layer has more inputs than taps.
    const Expr spread = window.back().dilation * window.end()[-2].dilation;
    const Expr tap_bytes = max(channels * (spread + 1) * byte_size(dtype), 1);
    const Expr fitting = floor_div(writer.library.target().level2_bytes / 4, tap_bytes);
    const Expr block_taps = writer.on_host(min(max(fitting, 1), most_terms));
    block_width = writer.on_host(max(min(taps.back(), most_terms), 1));
    block_lines = writer.on_host(max(floor_div(block_taps, block_width), 1));
    blocks = ir::joined(ir::first_of(taps, taps.size() - 2),
                        {writer.on_host(ceil_div(taps.end()[-2], block_lines)),
                         writer.on_host(ceil_div(taps.back(), block_width))});
    const Expr all = writer.on_host(product(blocks));
    split = {all, writer.on_host(max(max(min(all, wanted_parts), ceil_div(all, most_terms)), 1))};
    sums = writer.shared_scratch(dtype, split.parts * product(outputs) * channels);
  }

  [[nodiscard]] loop::Address sum_of(const Expr& part, const Index& output,
                                     const Expr& channel) const {
    return {sums, (part * product(outputs) + flatten(outputs, output)) * channels + channel};
  }

  Value anchor;
  ir::Window window;
  Shape taps;
  Shape outputs;
  Expr channels;
  DType dtype;
  int lanes;
  Expr block_lines;
  Expr block_width;
  /// The grid of blocks, and its division among the parts.
  Shape blocks;
  Split split;
  loop::Buffer sums;
};

class PartSummer {
 public:
  explicit PartSummer(KernelWriter& writer)
      : writer_(writer),
        builder_(writer.builder),
        parts_(writer),
        input_(parts_.anchor.operand(0)),
        kernel_(parts_.anchor.operand(1)),
        axes_(parts_.window.size()),
        width_(parts_.outputs.back().offset()),
        height_(parts_.outputs.end()[-2].offset()),
        group_height_(even_divisor(
            height_, (writer.library.target().vector_registers - spare_registers) / width_)) {}

  Expr emit() {
    for_each_point(builder_, parts_.outputs, [&](const Index& output) {
      for_each_channel([&](const Expr& channel, Evaluator& evaluator) {
        evaluator.store(parts_.sum_of(writer_.task(), output, channel), zero(1));
      });
    });
    const Range blocks = parts_.split.range(builder_, writer_.task());
    builder_.repeat(blocks.begin, blocks.end, [&](const Expr& block) {
      add_block(position_in(builder_, parts_.blocks, block));
    });
    return parts_.split.parts;
  }

 private:
  /// One block, for some lines of outputs and a vector of channels.
  struct Pass {
    /// The position in the kernel, and that of the outputs, on the axes before the lines.
    Index outer_taps;
    Index outer_outputs;
    Range lines;
    Range pixels;
    Expr first_output_line;
    Expr channel;
  };

  static std::int64_t even_divisor(std::int64_t count, std::int64_t most) {
    std::int64_t divisor = std::clamp<std::int64_t>(most, 1, count);
    while (count % divisor != 0) --divisor;
    return divisor;
  }

  Register zero(int lanes) { return builder_.literal(traits(parts_.dtype).zero, lanes); }

  void for_each_channel(const std::function<void(const Expr&, Evaluator&)>& body) {
    for_each_vector(builder_, parts_.channels, parts_.lanes,
                    [&](const Expr& channel, const Strip& strip) {
                      Evaluator evaluator = Evaluator(writer_).within(strip);
                      body(channel, evaluator);
                    });
  }

  [[nodiscard]] Expr input_position(std::size_t axis, const Expr& output, const Expr& tap) const {
    const ir::WindowAxis& along = parts_.window[axis];
    return output * along.stride + tap * along.dilation - along.before;
  }

  void add_block(const Index& block) {
    const auto range = [&](const Expr& number, const Expr& size, const Expr& end) {
      const Expr begin = builder_.let(number * size);
      return Range{begin, builder_.let(min(begin + size, end))};
    };
    const Range lines = range(block.end()[-2], parts_.block_lines, parts_.taps.end()[-2]);
    const Range pixels = range(block.back(), parts_.block_width, parts_.taps.back());
    const Shape groups =
        ir::joined(ir::first_of(parts_.outputs, axes_ - 2), {height_ / group_height_});
    for_each_point(builder_, groups, [&](const Index& group) {
      for_each_channel([&](const Expr& channel, Evaluator& evaluator) {
        run({ir::first_of(block, axes_ - 2), ir::first_of(group, axes_ - 2), lines, pixels,
             group.back() * group_height_, channel},
            evaluator);
      });
    });
  }

  void run(const Pass& pass, Evaluator& evaluator) {
    std::vector<Register> totals(group_height_ * width_);
    for (Register& total : totals) total = builder_.variable(zero(evaluator.strip().lanes));
    builder_.repeat(pass.lines.begin, pass.lines.end,
                    [&](const Expr& line) { add_line(pass, line, totals, evaluator); });
    for (int i = 0; i < std::ssize(totals); ++i) {
      const Index output =
          ir::joined(pass.outer_outputs, {pass.first_output_line + i / width_, i % width_});
      const loop::Address place = parts_.sum_of(writer_.task(), output, pass.channel);
      evaluator.store(place, builder_.binary(BinaryOp::add, evaluator.load(place), totals[i]));
    }
  }

  /// The taps between the borders need no test of their inputs' columns.
  void add_line(const Pass& pass, const Expr& line, const std::vector<Register>& totals,
                Evaluator& evaluator) {
    std::vector<InputLine> inputs;
    inputs.reserve(group_height_);
    for (int i = 0; i < group_height_; ++i) inputs.push_back(input_line(pass, line, i));

    const ir::WindowAxis& along = parts_.window.back();
    const auto within = [&](const Expr& tap, const Expr& least) {
      return builder_.let(min(max(tap, least), pass.pixels.end));
    };
    const Expr room = input_.shape()[axes_] - input_position(axes_ - 1, width_ - 1, 0);
    const Expr inner_begin = within(ceil_div(along.before, along.dilation), pass.pixels.begin);
    const Expr inner_end = within(ceil_div(room, along.dilation), inner_begin);
    const auto add_taps = [&](const Expr& begin, const Expr& end, bool is_inner) {
      builder_.repeat(begin, end, [&](const Expr& tap) {
        if (is_inner) prefetch_next_block(pass, line, tap, evaluator.strip());
        add_tap(pass, {line, tap}, inputs, is_inner, totals, evaluator);
      });
    };
    add_taps(pass.pixels.begin, inner_begin, false);
    add_taps(inner_begin, inner_end, true);
    add_taps(inner_end, pass.pixels.end, false);
  }

  struct InputLine {
    Index index;
    /// Absent if it is never padding.
    std::optional<Register> exists;
  };

  InputLine input_line(const Pass& pass, const Expr& line, int output_line) {
    const Index outputs = ir::joined(pass.outer_outputs, {pass.first_output_line + output_line});
    const Index taps = ir::joined(pass.outer_taps, {line});
    InputLine input = {{0}, std::nullopt};
    for (std::size_t axis = 0; axis + 1 < axes_; ++axis) {
      const Expr& at = input.index.emplace_back(input_position(axis, outputs[axis], taps[axis]));
      input.exists = and_within(input.exists, at, input_.shape()[axis + 1]);
    }
    return input;
  }

  std::optional<Register> and_within(std::optional<Register> others, const Expr& position,
                                     const Expr& extent) {
    if (prove_less_equal(0, position) && prove_less(position, extent)) return others;
    const Register within = is_within(builder_, position, extent);
    return others ? builder_.binary(BinaryOp::bit_and, *others, within) : within;
  }

  /// Padding is multiplied too, which matters if the kernel is not finite.
  void add_tap(const Pass& pass, const Index& tap, const std::vector<InputLine>& inputs,
               bool is_inner, const std::vector<Register>& totals, Evaluator& evaluator) {
    const auto load = [&](const Value& x, const Index& index, std::optional<Register> guard) {
      return builder_.cast(evaluator.load(writer_.address_of(x, index), guard), parts_.dtype);
    };
    const Register weight = load(
        kernel_, ir::joined(ir::joined(pass.outer_taps, tap), {0, pass.channel}), std::nullopt);
    for (int i = 0; i < std::ssize(totals); ++i) {
      const InputLine& line = inputs[i / width_];
      const Expr column = input_position(axes_ - 1, i % width_, tap.back());
      const std::optional<Register> guard =
          is_inner ? line.exists : and_within(line.exists, column, input_.shape()[axes_]);
      const Register x = load(input_, ir::joined(line.index, {column, pass.channel}), guard);
      builder_.assign(totals[i], builder_.multiply_add(x, weight, totals[i]));
    }
  }

  /// A pass takes one cache line of each pixel, which the hardware does not foresee. So each asks
  /// for its share of the next block, in the order of memory.
  void prefetch_next_block(const Pass& pass, const Expr& line, const Expr& tap,
                           const Strip& strip) {
    const std::optional<std::int64_t> spread =
        (parts_.window.back().dilation * parts_.window.end()[-2].dilation).constant();
    if (strip.lanes == 1 || spread.value_or(5) > 4) return;
    const Expr width = parts_.taps.back();
    const Expr share = (pass.channel - strip.varying.front()) * parts_.block_lines * width +
                       ((line - pass.lines.begin) * width + tap) * strip.lanes;
    const auto ask = [&](const Value& x, const Index& line_start, std::int64_t vectors) {
      const loop::Address start = writer_.address_of(x, line_start);
      const auto step = static_cast<std::int64_t>(buffer_alignment / byte_size(x.dtype()));
      for (std::int64_t i = 0; i < vectors * strip.lanes; i += step) {
        builder_.emit(loop::Prefetch{{start.buffer, start.offset + share * vectors + i}});
      }
    };
    ask(kernel_, ir::joined(pass.outer_taps, {pass.lines.end, 0, 0, 0}), 1);
    Index next = {0};
    for (std::size_t axis = 0; axis + 2 < axes_; ++axis) {
      next.push_back(input_position(axis, pass.outer_outputs[axis], pass.outer_taps[axis]));
    }
    const Expr first_new = input_position(axes_ - 2, height_ - 1, pass.lines.end - 1) + 1;
    ask(input_, ir::joined(next, {first_new, 0, 0}), *spread);
  }

  KernelWriter& writer_;
  loop::Builder& builder_;
  Parts parts_;
  Value input_;
  Value kernel_;
  std::size_t axes_;
  // Of the outputs. A pass takes a group of their lines.
  std::int64_t width_;
  std::int64_t height_;
  std::int64_t group_height_;
};

}  // namespace

bool has_long_kernel(const Kernel& kernel) {
  if (kernel.kind != KernelKind::window || ir::Rounding::of(*kernel.root.node)) return false;
  const Value& y = kernel.anchor.value();
  const auto* op = y.as<ir::Conv>();
  if (op == nullptr || op->window.size() < 2 || !is_float(y.dtype())) return false;
  const Shape outputs = ir::spatial_extents(y.shape());
  return y.shape().front() == 1 && y.shape().back() == y.operand(0).shape().back() &&
         ir::static_extents(outputs) && outputs.back().offset() <= most_line_outputs &&
         likely(product(taps_of(op->window))) >=
             least_taps_for_an_output * product(outputs).offset();
}

Expr emit_long_kernel_parts(KernelWriter& writer) { return PartSummer(writer).emit(); }

Expr emit_long_kernel_totals(KernelWriter& writer) {
  loop::Builder& builder = writer.builder;
  const Parts parts(writer);
  const TotalForm form = TotalForm::of(*parts.anchor.node);
  const Boxes boxes = share_out(writer, parts.outputs, parts.channels * parts.split.parts);
  for_each_point(builder, parts.outputs, boxes.ranges, [&](const Index& output) {
    const int lanes = lanes_for(parts.channels, writer.library.target().lanes(form.dtype()));
    for_each_vector(builder, parts.channels, lanes, [&](const Expr& channel, const Strip& strip) {
      Evaluator evaluator = Evaluator(writer).within(strip);
      const Register total = builder.variable(builder.literal(form.identity(), strip.lanes));
      builder.repeat(parts.split.parts, [&](const Expr& part) {
        const Register sum = evaluator.load(parts.sum_of(part, output, channel));
        builder.assign(total, builder.binary(BinaryOp::add, total, form.term(builder, sum)));
      });
      evaluator.finish_anchor(ir::joined(ir::joined({0}, output), {channel}),
                              form.result(builder, total, parts.anchor.dtype()));
    });
  });
  return boxes.tasks;
}

}  // namespace plait::schedule::cpu
