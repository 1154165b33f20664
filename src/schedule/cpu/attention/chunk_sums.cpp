#include "schedule/cpu/attention/chunk_sums.hpp"

#include "schedule/cpu/attention/softmax.hpp"

namespace plait::schedule::cpu {

ChunkSums::ChunkSums(KernelWriter& writer, const Expr& few_queries) : queries(few_queries) {
  const auto operands = ir::AttentionOperands::of(*writer.kernel.anchor.value().node);
  const Shape scores = operands.scores_shape();
  group = scores.end()[-3];
  chunks = writer.on_host(ceil_div(scores.back(), chunk_keys));
  const Expr places = writer.on_host(product(operands.batch_shape()) * group * queries * chunks);
  greatest = writer.shared_scratch(DType::f32, places);
  totals = writer.shared_scratch(DType::f32, places);
  left_out = writer.shared_scratch(DType::f32, places);
  weighted_values = writer.shared_scratch(DType::f32, places * operands.values.shape().back());
}

Expr ChunkSums::place_of(const Expr& head, const AttentionHead::Row& row) const {
  return ((head * group + row.member) * queries + row.query) * chunks;
}

Range chunks_in_bounds(loop::Builder& builder, const AttentionHead& head) {
  const Range keys = head.keys_in_bounds({0, head.queries});
  const Expr first = builder.let(floor_div(keys.begin, chunk_keys));
  return {first, builder.let(ceil_div(keys.end, chunk_keys))};
}

void merge_chunks(KernelWriter& writer, const AttentionHead& head, const ChunkSums& sums,
                  const Expr& head_number, const AttentionHead::Row& row) {
  loop::Builder& builder = writer.builder;
  const Range chunks = chunks_in_bounds(builder, head);
  const Expr first = builder.let(sums.place_of(head_number, row));
  const auto for_each_chunk = [&](const auto& body) {
    builder.repeat(chunks.begin, chunks.end, [&](const Expr& chunk) { body(first + chunk); });
  };

  const Register sink = head.sink(row.member);
  const Register greatest = builder.variable(greater_number(builder, least_score(builder), sink));
  for_each_chunk([&](const Expr& place) {
    builder.assign(greatest,
                   greater_number(builder, greatest, builder.load({sums.greatest, place})));
  });

  // Each chunk's greatest score gives way to the factor of its sums.
  const loop::Buffer factors = sums.greatest;
  const int lanes = writer.library.target().lanes(DType::f32);
  for_each_vector(builder, builder.let(max(chunks.end - chunks.begin, 0)), lanes,
                  [&](const Expr& chunk, const Strip& strip) {
                    Evaluator evaluator = Evaluator(writer).within(strip);
                    const loop::Address address = {factors, first + chunks.begin + chunk};
                    evaluator.store(address,
                                    softmax_weight(writer, evaluator.load(address), greatest));
                  });

  const Register zero = builder.literal(sink, 0);
  const Register total = builder.variable(
      builder.cast(head.op.has_sinks ? softmax_weight(writer, sink, greatest) : zero, DType::f64));
  const Register left_out = builder.variable(zero);
  for_each_chunk([&](const Expr& place) {
    const auto wide = [&](loop::Buffer x) {
      return builder.cast(builder.load({x, place}), DType::f64);
    };
    const Register factor = wide(factors);
    builder.assign(total, builder.multiply_add(wide(sums.totals), factor, total));
    if (!hides_values(head.op)) return;
    builder.assign(left_out,
                   builder.binary(BinaryOp::add, left_out, builder.load({sums.left_out, place})));
  });

  const auto weighted_values = [&](Evaluator& evaluator, const Expr& feature) {
    const Register sum = builder.variable(builder.splat(zero, evaluator.strip().lanes));
    for_each_chunk([&](const Expr& place) {
      const Register part = evaluator.load({sums.weighted_values, place * head.features + feature});
      builder.assign(sum, builder.multiply_add(part, builder.load({factors, place}), sum));
    });
    return builder.binary(BinaryOp::mul, sum, builder.literal(sum, chunk_keys));
  };
  std::optional<Register> lacks_non_finite;
  if (hides_values(head.op)) {
    lacks_non_finite = builder.unary(UnaryOp::bit_not, is_finite(builder, left_out));
  }
  head.finish(row, {greatest, builder.cast(total, DType::f32), weighted_values, lacks_non_finite});
}

}  // namespace plait::schedule::cpu
