// A task is a band of rows. It does for the chain's kernels what the host does for others: each is
// a helper, whose own tasks it runs in turn. A root that is passed on has memory for one band only.

#include "schedule/cpu/gemm/image_band.hpp"
#include "schedule/cpu/generators.hpp"
#include "schedule/cpu/rounding.hpp"
#include "schedule/cpu/tasks.hpp"

namespace plait::schedule::cpu {
namespace {

/// Where a root would start, if the band in scratch memory were part of it.
using PassedRoots = std::unordered_map<Value, loop::Address>;

void run_stage(KernelWriter& writer, const KernelLaunch& stage, const PassedRoots& passed,
               const std::optional<loop::Buffer>& scratch) {
  loop::Builder& builder = writer.builder;
  const sym::Substitution alone = {{writer.library.threads(), 1}};
  for (const auto& [symbol, value] : stage.definitions) {
    builder.bind(symbol, builder.index(substitute(value, alone)));
  }
  std::vector<loop::Address> buffers;
  for (const Value& value : stage.buffers) {
    const auto found = passed.find(value);
    buffers.push_back(found != passed.end() ? found->second
                                            : writer.address_of(value, Index(value.rank())));
  }
  if (scratch) buffers.push_back({*scratch, 0});
  builder.repeat(substitute(stage.tasks, alone), [&](const Expr& task) {
    const Expr only_worker = 0;
    builder.emit(loop::Call{stage.routine, buffers,
                            ir::joined({task, only_worker}, substitute(stage.integers, alone))});
  });
}

/// The pixels of a convolution's input that a band of its outputs reads.
struct Covered {
  Band band;
  /// For any band of at most the `units` given.
  Expr most;
};

Covered cover(KernelWriter& writer, const Chain& chain, const Band& outputs, const Expr& units) {
  loop::Builder& builder = writer.builder;
  const Value& result = chain.kernels.back().anchor.value();
  const ir::WindowAxis& axis = result.as<ir::Conv>()->window.front();
  const Shape& image = chain.kernels.front().root.shape();
  // A unit is a position on the window's first axis, in any image of the batch.
  const Expr pixels = sym::product({image.begin() + 2, image.end() - 1});
  const Expr positions = writer.on_host(max(result.shape()[1], 1));
  const Expr span = axis.dilation * (axis.kernel - 1) + 1;
  const auto start_for = [&](const Expr& row) {
    const Expr unit = builder.let(floor_div(row, max(chain.unit, 1)));
    return floor_div(unit, positions) * image[1] + mod(unit, positions) * axis.stride;
  };
  const Band band = {Symbol::extent("first_pixel"), Symbol::extent("end_pixel")};
  builder.bind(band.begin, builder.index(start_for(outputs.begin) * pixels));
  builder.bind(band.end, builder.index((start_for(outputs.end - 1) + span) * pixels));
  const Expr between_images = max(image[1] - positions * axis.stride, 0);
  const Expr longest =
      (units - 1) * axis.stride + ceil_div(units - 1, positions) * between_images + span;
  return {band, max(min(longest, image[0] * image[1]), 0) * pixels};
}

}  // namespace

Expr emit_chain(KernelWriter& writer, const Chain& chain, const GenerateStage& generate) {
  loop::Builder& builder = writer.builder;
  const Expr& threads = writer.library.threads();
  const Expr units = writer.on_host(ceil_div(chain.rows, max(chain.unit, 1)));
  const Expr most_units = writer.on_host(max(floor_div(chain.band_rows, max(chain.unit, 1)), 1));
  const Split bands = {
      units, writer.on_host(min(ceil_div(ceil_div(units, most_units), threads) * threads, units))};

  const Band band = {Symbol::extent("first_row"), Symbol::extent("end_row")};
  builder.bind(band.begin, builder.index(bands.start(writer.task()) * chain.unit));
  builder.bind(band.end,
               builder.index(min(bands.start(writer.task() + 1) * chain.unit, chain.rows)));

  PassedRoots passed;
  for (std::size_t i = 0; i < chain.kernels.size(); ++i) {
    const Kernel& kernel = chain.kernels[i];
    Band own = band;
    if (i == 0 && chain.has_halo) {
      const Covered covered =
          cover(writer, chain, band, writer.on_host(ceil_div(units, max(bands.parts, 1))));
      const Expr& channels = kernel.root.shape().back();
      own = covered.band;
      passed[kernel.root] = {writer.scratch(kernel.root.dtype(), covered.most * channels),
                             -(own.begin * channels)};
    } else if (i + 1 < chain.kernels.size()) {
      const Product reader = Product::of(chain.kernels[i + 1].anchor.value()).value();
      for (const Element& output : kernel.outputs) {
        const Expr length =
            floor_div(product(reader.depth), output.value == kernel.root ? 1 : reader.block_size);
        passed[output.value] = {
            writer.scratch(output.value.dtype(), most_units * chain.unit * length),
            -(band.begin * length)};
      }
    }
    const KernelLaunch stage = generate(kernel, own);
    std::optional<loop::Buffer> scratch;
    if (stage.scratch_bytes) {
      scratch = writer.scratch(DType::u8,
                               substitute(*stage.scratch_bytes, {{writer.library.threads(), 1}}));
    }
    run_stage(writer, stage, passed, scratch);
  }
  return bands.parts;
}

Expr emit_map_of_band(KernelWriter& writer) {
  if (const std::optional<ImageCopy> copy = ImageCopy::of(writer.kernel)) {
    emit_image_band(writer, *copy);
    return 1;
  }
  loop::Builder& builder = writer.builder;
  const Shape& shape = writer.kernel.root.shape();
  const int lanes = lanes_for(shape.back(), writer.library.target().lanes(DType::f32));
  const Band band = writer.band.value();
  const RoundingEpilogue rounding(writer, shape.back());
  builder.repeat(band.begin, band.end, [&](const Expr& row) {
    const Index index = position_in(builder, {shape.begin(), shape.end() - 1}, row);
    for_each_vector(builder, shape.back(), lanes, [&](const Expr& column, const Strip& strip) {
      rounding.staging(Evaluator(writer).within(strip), column)
          .store_root(ir::joined(index, {column}));
    });
    rounding.enqueue(0, ir::joined(index, {0}), shape.back());
    rounding.advance(shape.back());
  });
  rounding.flush();
  return 1;
}

}  // namespace plait::schedule::cpu
