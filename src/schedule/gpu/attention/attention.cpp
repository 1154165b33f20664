// Flash attention, in one of two forms that the sizes choose between at run time. Many rows take
// tall tiles, each of which goes through all its keys. A few, as in decoding, would leave the GPU
// idle that way: they take short tiles, which share out the keys, and a further launch merges their
// softmaxes.

#include "loop/math.hpp"
#include "schedule/gpu/attention/attention_tile.hpp"
#include "schedule/gpu/generators.hpp"

namespace plait::schedule::gpu {
namespace {

/// A group with fewer blocks of keys would spend more on its partial results than on making them.
constexpr std::int64_t least_part_blocks = 2;

Expr one_if_at_most(const Expr& a, const Expr& b) { return max(min(b + 1 - a, 1), 0); }

/// All that the launches must agree on.
struct AttentionPlan {
  explicit AttentionPlan(const Launcher& launcher) {
    const Value& result = launcher.kernel.anchor.value();
    const Shape scores = ir::AttentionOperands::of(*result.node).scores_shape();
    heads = ir::first_of(scores, scores.size() - 3);
    rows = scores.end()[-3] * scores.end()[-2];
    vectors = ceil_div(max(result.shape().back(), 1), vector_lanes);

    const GpuTarget& target = launcher.target;
    tall = AttentionTiling::tall(target, result.shape().back());
    low = tall;
    low.item_rows = 1;

    is_split = max(one_if_at_most(rows, low.rows()),
                   one_if_at_most(product(grid(tall)), target.compute_units / 2));
    if (prove_less_equal(1, is_split)) is_split = 1;
    if (prove_less_equal(is_split, 0)) is_split = 0;
    const Expr to_fill = ceil_div(2 * target.busy_groups(), max(product(grid(low)), 1));
    parts = max(min(to_fill, floor_div(scores.back(), least_part_blocks * low.keys())), 1);
  }

  /// The heads, and the tiles of the rows and of the features.
  [[nodiscard]] Shape grid(const AttentionTiling& tiling) const {
    return {product(heads), ceil_div(rows, tiling.rows()),
            ceil_div(vectors * vector_lanes, tiling.features())};
  }

  Shape heads;
  Expr rows;
  /// Of the features. A row has at least one.
  Expr vectors;
  AttentionTiling tall = {};
  AttentionTiling low = {};
  /// 1 if the low tiles serve, and otherwise 0.
  Expr is_split;
  /// Into which those cut the keys.
  Expr parts;
};

/// What the low tiles leave for the merge: for each part of the keys, and each vector of the
/// result, the sums and then the rest of a `PartialAttention`. Every launch must make one, first.
class PartialResults {
 public:
  PartialResults(KernelWriter& writer, const AttentionPlan& plan)
      : builder_(writer.builder), extents_{product(plan.heads), plan.rows, plan.vectors} {
    if (plan.is_split == 0) return;
    scratch_ =
        writer.scratch(DType::f32, plan.is_split * plan.parts * product(extents_) * entry_size);
  }

  /// The head, the row and the vector.
  [[nodiscard]] const Shape& extents() const { return extents_; }

  void store(const Expr& part, const Index& at, const PartialAttention& x) const {
    const Expr start = entry(part, at);
    builder_.store({scratch_, start + builder_.lanes(vector_lanes)}, x.sums);
    builder_.store({scratch_, start + vector_lanes}, x.greatest);
    builder_.store({scratch_, start + vector_lanes + 1}, x.total);
    builder_.store({scratch_, start + vector_lanes + 2},
                   builder_.cast(x.lacks_non_finite, DType::f32));
  }

  [[nodiscard]] PartialAttention load(const Expr& part, const Index& at) const {
    const Expr start = entry(part, at);
    return {builder_.load({scratch_, start + vector_lanes}),
            builder_.load({scratch_, start + vector_lanes + 1}),
            builder_.load({scratch_, start + builder_.lanes(vector_lanes)}, vector_lanes),
            builder_.cast(builder_.load({scratch_, start + vector_lanes + 2}), DType::boolean)};
  }

 private:
  static constexpr int entry_size = 2 * vector_lanes;

  [[nodiscard]] Expr entry(const Expr& part, const Index& at) const {
    return builder_.let(part * product(extents_) + flatten(extents_, at)) * entry_size;
  }

  loop::Builder& builder_;
  Shape extents_;
  loop::Buffer scratch_;
};

/// The attention over the keys of both.
PartialAttention merged(loop::Builder& builder, const PartialAttention& a,
                        const PartialAttention& b) {
  const Register greatest = builder.binary(BinaryOp::max, a.greatest, b.greatest);
  const auto share_of = [&](const PartialAttention& x) {
    return emit_exp_of_negative(builder, builder.binary(BinaryOp::sub, x.greatest, greatest));
  };
  const Register of_a = share_of(a);
  const Register of_b = share_of(b);
  const auto mixed = [&](Register x, Register y) {
    return builder.multiply_add(x, of_a, builder.binary(BinaryOp::mul, y, of_b));
  };
  return {greatest, mixed(a.total, b.total), mixed(a.sums, b.sums),
          builder.binary(BinaryOp::bit_or, a.lacks_non_finite, b.lacks_non_finite)};
}

/// Runs the epilogue on the vector of a row that starts at `feature`.
void finish_vector(KernelWriter& writer, const AttentionHead& head, const Expr& number,
                   const Expr& feature, PartialAttention all) {
  loop::Builder& builder = writer.builder;
  const AttentionHead::Row row = row_of_head(builder, head, number);
  if (head.op.has_sinks) {
    all = merged(builder, all,
                 {head.sink(row.member), builder.literal(all.total, 1),
                  builder.literal(all.sums, 0), all.lacks_non_finite});
  }
  const AttentionHead::Sums sums = {all.greatest, all.total,
                                    [&](Evaluator&, const Expr&) { return all.sums; },
                                    all.lacks_non_finite};
  builder.when_less(feature, 1, [&] { head.store_log_sum_exp(row, sums); });

  with_feature_vector(writer, feature, head.features,
                      [&](const Expr& features, Evaluator& evaluator) {
                        head.finish_features(row, sums, evaluator, features);
                      });
}

/// Gives the number of groups.
Expr emit_tiles(KernelWriter& writer, const AttentionPlan& plan, bool is_split) {
  loop::Builder& builder = writer.builder;
  const PartialResults partial(writer, plan);
  const AttentionTiling& tiling = is_split ? plan.low : plan.tall;
  Shape grid = ir::joined(plan.grid(tiling), {is_split ? plan.parts : 1});
  for (Expr& extent : grid) extent = writer.on_host(extent);
  const Index at = position_in(builder, grid, group_number(writer, product(grid)));

  const AttentionHead head(writer, position_in(builder, plan.heads, at[0]));
  // Under a causal mask the last queries take longest, so they go first.
  const Expr first_row = builder.let(max(grid[1] - 1 - at[1], 0) * tiling.rows());
  AttentionTile(writer, head, tiling, {first_row, at[2] * tiling.features(), at[3], grid[3]})
      .emit([&](const Expr& row, const Expr& feature, const PartialAttention& x) {
        if (!is_split) return finish_vector(writer, head, row, feature, x);
        partial.store(at[3], {at[0], row, floor_div(feature, vector_lanes)}, x);
      });
  return product(grid) * writer.on_host(is_split ? plan.is_split : 1 - plan.is_split);
}

Expr emit_merge(KernelWriter& writer, const AttentionPlan& plan) {
  loop::Builder& builder = writer.builder;
  const PartialResults partial(writer, plan);
  const Expr parts = writer.on_host(plan.parts);
  const Expr groups = for_each_item(writer, product(partial.extents()), [&](const Expr& number) {
    const Index at = position_in(builder, partial.extents(), number);
    PartialAttention all = partial.load(0, at);
    for (Register* x : {&all.greatest, &all.total, &all.sums, &all.lacks_non_finite}) {
      *x = builder.variable(*x);
    }
    builder.repeat(1, parts, [&](const Expr& part) {
      const PartialAttention both = merged(builder, all, partial.load(part, at));
      builder.assign(all.greatest, both.greatest);
      builder.assign(all.total, both.total);
      builder.assign(all.sums, both.sums);
      builder.assign(all.lacks_non_finite, both.lacks_non_finite);
    });
    const AttentionHead head(writer, position_in(builder, plan.heads, at[0]));
    finish_vector(writer, head, at[1], at[2] * vector_lanes, all);
  });
  return groups * writer.on_host(plan.is_split);
}

}  // namespace

void add_attention(Launcher& launcher) {
  const AttentionPlan plan(launcher);
  if (plan.is_split != 1) {
    launcher.add("attention",
                 [&](KernelWriter& writer) { return emit_tiles(writer, plan, false); });
  }
  if (plan.is_split == 0) return;
  launcher.add("attention_parts",
               [&](KernelWriter& writer) { return emit_tiles(writer, plan, true); });
  launcher.add("attention_merge", [&](KernelWriter& writer) { return emit_merge(writer, plan); });
}

}  // namespace plait::schedule::gpu
