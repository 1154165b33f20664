// Stream compaction. A vector of flags that are all false costs one test. In any other, every
// position is stored and only the true ones are counted, so no branch depends on a single flag.

#include "schedule/cpu/algorithms/compaction.hpp"

#include "schedule/cpu/algorithms/algorithms.hpp"

namespace plait::schedule::cpu {

void append_true_positions(KernelWriter& writer, const Value& flags, const Index& line,
                           const Range& vectors, loop::Buffer positions, const Counter& found) {
  constexpr int unrolled = 8;
  loop::Builder& builder = writer.builder;
  const loop::Buffer ones = writer.scratch(DType::u8, flag_lanes);
  const auto append = [&](const Expr& at, const Strip& strip) {
    Register holds = Evaluator(writer).within(strip).evaluate(flags, ir::joined(line, {at}));
    if (strip.mask) holds = builder.binary(BinaryOp::bit_and, holds, *strip.mask);
    builder.when(any_lane(builder, holds), [&] {
      const Symbol& lane = strip.varying.front();
      const Expr first = substitute(at, {{lane, Expr(0)}});
      builder.store({ones, lane}, builder.cast(holds, DType::u8));
      builder.repeat(flag_lanes / unrolled, [&](const Expr& group) {
        for (int i = 0; i < unrolled; ++i) {
          const Expr slot = found.value();
          builder.store({positions, slot}, builder.index(first + group * unrolled + i));
          found.set(slot + load_position(builder, {ones, group * unrolled + i}));
        }
      });
    });
  };
  for_each_vector(builder, flags.shape().back(), flag_lanes, vectors, append);
}

/// A block's positions wait in scratch memory, so that the epilogue takes them in vectors.
Expr emit_true_positions(KernelWriter& writer) {
  constexpr int block_vectors = 64;
  loop::Builder& builder = writer.builder;
  const Value& anchor = writer.kernel.anchor.value();
  const Value& flags = anchor.operand(0);
  const Expr& count = anchor.shape().front();
  const int lanes = writer.library.target().lanes(DType::i64);
  const loop::Buffer positions = writer.scratch(DType::i64, (block_vectors + 1) * flag_lanes);

  const Expr vectors = ceil_div(flags.shape().front(), flag_lanes);
  const Counter stored(builder, 0);
  builder.repeat(ceil_div(vectors, block_vectors), [&](const Expr& block) {
    const Counter found(builder, 0);
    const Range range = {block * block_vectors, min((block + 1) * block_vectors, vectors)};
    append_true_positions(writer, flags, {}, range, positions, found);
    const Expr begin = stored.value();
    const Expr size = builder.let(max(min(found.value(), count - begin), 0));
    for_each_vector(builder, size, lanes, [&](const Expr& at, const Strip& strip) {
      const Register position = builder.load({positions, at}, lanes);
      Evaluator(writer).within(strip).finish_anchor({begin + at}, position);
    });
    stored.set(begin + size);
  });
  builder.repeat(stored.value(), count, [&](const Expr& slot) {
    Evaluator(writer).finish_anchor({slot}, builder.index(0));
  });
  return 1;
}

}  // namespace plait::schedule::cpu
