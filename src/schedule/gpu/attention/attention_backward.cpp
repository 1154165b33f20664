// The backward op of flash attention, in three launches. The first finds each query's statistics.
// In the second a group has a tile of queries, and in the third one of keys, so each cotangent is
// summed in one item's registers, in a fixed order. Both compute the scores again.

#include "schedule/gpu/attention/backward_tile.hpp"
#include "schedule/gpu/attention/hint_checks.hpp"
#include "schedule/gpu/generators.hpp"

namespace plait::schedule::gpu {
namespace {

using Side = BackwardTile::Side;

/// The place of a work group in one of the launches, and the statistics that those share.
class BackwardGroup {
 public:
  /// The launch's results have so many `columns`.
  BackwardGroup(KernelWriter& writer, Side side, const Expr& columns)
      : tiling(AttentionTiling::tall(writer.library.target().gpu.value(), columns)),
        builder_(writer.builder) {
    const Shape scores =
        ir::AttentionOperands::of(*writer.kernel.anchor.value().node).scores_shape();
    const Shape heads = ir::first_of(scores, scores.size() - 3);
    const Expr rows = scores.end()[-3] * scores.end()[-2];
    statistics_ = writer.scratch(DType::f32, product(heads) * rows * statistics_size);

    Shape grid = {product(heads),
                  ceil_div(side == Side::keys ? scores.back() : rows, tiling.rows()),
                  ceil_div(columns, tiling.features())};
    for (Expr& extent : grid) extent = writer.on_host(extent);
    count = product(grid);
    const Index at = position_in(builder_, grid, group_number(writer, count));
    head = position_in(builder_, heads, at[0]);
    head_number_ = at[0];
    heads_ = grid[0];
    first_of_head_ = builder_.let(at[0] * rows);
    // Under a causal mask the last queries and the first keys take longest, so they go first.
    first =
        builder_.let((side == Side::keys ? at[1] : max(grid[1] - 1 - at[1], 0)) * tiling.rows());
    first_column = at[2] * tiling.features();
  }

  AttentionTiling tiling;
  /// The groups of the launch.
  Expr count;
  Index head;
  /// The corner of the tile of results.
  Expr first;
  Expr first_column;

  [[nodiscard]] HintChecks hint_checks(KernelWriter& writer, const BackwardHead& own) const {
    return {writer, own, tiling, head_number_, heads_};
  }

  void store_statistics(const Expr& row, const RowStatistics& x) const {
    builder_.store(statistic(row, 0), x.greatest);
    builder_.store(statistic(row, 1), x.share);
    builder_.store(statistic(row, 2), x.delta);
  }
  [[nodiscard]] RowStatistics load_statistics(const Expr& row) const {
    return {builder_.load(statistic(row, 0)), builder_.load(statistic(row, 1)),
            builder_.load(statistic(row, 2))};
  }

 private:
  static constexpr int statistics_size = 3;

  [[nodiscard]] loop::Address statistic(const Expr& row, int which) const {
    return {statistics_, (first_of_head_ + row) * statistics_size + which};
  }

  loop::Builder& builder_;
  loop::Buffer statistics_;
  Expr head_number_;
  Expr heads_;
  Expr first_of_head_;
};

/// For each row of a tile, the sums of each of the items that share it.
class SharedRowSums {
 public:
  SharedRowSums(loop::Builder& builder, const AttentionTiling& tiling)
      : builder_(builder), sharers_(tiling.items_across) {
    for (loop::Buffer& x : sums_)
      x = builder.local(DType::f32, std::int64_t{tiling.rows()} * sharers_);
  }

  void store(const Expr& row, const Expr& sharer, const RowSums& x) const {
    builder_.store({sums_[0], row * sharers_ + sharer}, x.greatest);
    builder_.store({sums_[1], row * sharers_ + sharer}, x.total);
    builder_.store({sums_[2], row * sharers_ + sharer}, x.weighted);
  }
  [[nodiscard]] RowSums load(const Expr& row, const Expr& sharer) const {
    const auto load = [&](int i) { return builder_.load({sums_[i], row * sharers_ + sharer}); };
    return {load(0), load(1), load(2)};
  }

 private:
  loop::Builder& builder_;
  int sharers_;
  std::array<loop::Buffer, 3> sums_;
};

/// Its terms come in the order of a weight's cotangent, so the two cancel if there is one key.
Register delta_from_result(KernelWriter& writer, const BackwardHead& head,
                           const AttentionHead::Row& row) {
  loop::Builder& builder = writer.builder;
  const Register sum = builder.variable(builder.literal(traits(DType::f32).zero));
  builder.repeat(head.features, [&](const Expr& feature) {
    const Register result = head.result(Evaluator(writer), row, feature);
    const Register d_result = head.result_cotangent(Evaluator(writer), row, feature);
    builder.assign(sum, builder.multiply_add(result, d_result, sum));
  });
  return builder.binary(BinaryOp::sub, sum, head.log_sum_exp_cotangent(row));
}

/// A group goes through its keys only if one of its rows needs that.
Expr emit_row_statistics(KernelWriter& writer) {
  loop::Builder& builder = writer.builder;
  const BackwardGroup group(writer, Side::queries, 1);
  const BackwardHead head(writer, group.head);
  BackwardTile tile(writer, head, group.tiling, Side::queries, group.first);
  group.hint_checks(writer, head).check(group.first);
  const SharedRowSums sums(builder, group.tiling);
  const loop::Buffer any_needs_sums = builder.local(DType::i32, 1);
  const Expr item = tile.products.item();
  const auto for_own_row = [&](const std::function<void(const AttentionHead::Row&)>& body) {
    builder.when_less(item, min(head.queries * head.group - group.first, group.tiling.rows()),
                      [&] { body(row_of_head(builder, head, group.first + item)); });
  };

  const Register zero = builder.literal(traits(DType::f32).zero);
  builder.repeat(group.tiling.item_rows, [&](const Expr& i) {
    sums.store(tile.products.row_of_item(i), tile.products.across(),
               {least_score(builder), zero, zero});
  });
  builder.when_less(item, 1, [&] {
    builder.store({any_needs_sums, 0}, builder.literal(traits(DType::i32).zero));
  });
  builder.emit(loop::Barrier{});
  const Register needs_sums = builder.variable(builder.literal(traits(DType::boolean).zero));
  for_own_row([&](const AttentionHead::Row& row) {
    const Register log_sum_exp = head.log_sum_exp(row);
    const Register delta = delta_from_result(writer, head, row);
    group.store_statistics(group.first + item, {log_sum_exp, builder.literal(delta, 1), delta});
    builder.assign(needs_sums, head.needs_sums(log_sum_exp, delta));
    builder.when(needs_sums, [&] {
      builder.store({any_needs_sums, 0}, builder.literal(traits(DType::i32).one));
    });
  });
  builder.emit(loop::Barrier{});

  const auto add_key = [&](const BackwardTile::Entry& entry) -> std::array<Register, 2> {
    const Register score = head.score(entry.pair);
    const RowSums before = head.raised_to(sums.load(entry.row, tile.products.across()), score);
    const Register d_weight = after_dropout(builder, entry.d_weight, head.dropout(entry.pair));
    sums.store(entry.row, tile.products.across(), head.with_key(before, score, d_weight));
    return {zero, zero};
  };
  const auto choose_keys = [&]() -> Range {
    const Expr is_needed =
        builder.bind(builder.cast(builder.load({any_needs_sums, 0}), DType::i64), {0, 1});
    const Range keys = tile.other_side(0);
    return {keys.begin * is_needed, keys.end * is_needed};
  };
  tile.for_each_block(
      choose_keys, [&](const BackwardTile::Block& block) { tile.for_each_entry(block, add_key); });
  builder.emit(loop::Barrier{});
  for_own_row([&](const AttentionHead::Row& row) {
    builder.when(needs_sums, [&] {
      RowSums all = head.first_sums(row.member);
      for (Register* x : {&all.greatest, &all.total, &all.weighted}) *x = builder.variable(*x);
      builder.repeat(group.tiling.items_across, [&](const Expr& sharer) {
        const RowSums both = head.merged(all, sums.load(item, sharer));
        builder.assign(all.greatest, both.greatest);
        builder.assign(all.total, both.total);
        builder.assign(all.weighted, both.weighted);
      });
      group.store_statistics(group.first + item,
                             head.statistics_of(all, head.log_sum_exp_cotangent(row)));
    });
  });
  return group.count;
}

/// A cotangent that is the product of each block's weights, or of the cotangents of its products,
/// with a matrix of the other side.
struct SummedCotangent {
  bool is_of_values;
  TileProducts::Element factor;
  Expr columns;
  std::function<void(Evaluator&, const Expr& row, const Expr& column, Register sum)> finish;
};

void sum_cotangents(KernelWriter& writer, const BackwardGroup& group, const BackwardHead& head,
                    BackwardTile& tile, const std::vector<SummedCotangent>& cotangents) {
  loop::Builder& builder = writer.builder;
  TileProducts& products = tile.products;
  const LocalMatrix staged = products.allocate_values();
  std::vector<std::vector<Register>> sums(cotangents.size());
  for (std::vector<Register>& own : sums) own = products.new_results();

  const HintChecks checks = group.hint_checks(writer, head);
  const auto choose = [&] { return tile.other_side(checks.allow_skipping()); };
  tile.for_each_block(choose, [&](const BackwardTile::Block& block) {
    tile.for_each_entry(block, [&](const BackwardTile::Entry& entry) -> std::array<Register, 2> {
      return head.differentiate(entry.pair, head.score(entry.pair), entry.d_weight,
                                group.load_statistics(entry.number));
    });
    for (std::size_t i = 0; i < cotangents.size(); ++i) {
      const SummedCotangent& x = cotangents[i];
      products.store_scores(x.is_of_values ? block.products : block.d_weights);
      const std::vector<Register> terms =
          products.mix(staged, x.factor, block.range, {group.first_column, x.columns});
      for (std::size_t j = 0; j < terms.size(); ++j) {
        builder.assign(sums[i][j], builder.binary(BinaryOp::add, sums[i][j], terms[j]));
      }
    }
  });
  for (std::size_t i = 0; i < cotangents.size(); ++i) {
    const SummedCotangent& x = cotangents[i];
    products.for_each_result(sums[i], {group.first_column, x.columns},
                             [&](const Expr& row, const Expr& first, Register sum) {
                               with_feature_vector(writer, first, x.columns,
                                                   [&](const Expr& column, Evaluator& evaluator) {
                                                     x.finish(evaluator, group.first + row, column,
                                                              sum);
                                                   });
                             });
  }
}

Expr emit_query_cotangents(KernelWriter& writer) {
  const BackwardGroup group(writer, Side::queries, writer.kernel.anchor.value().shape().back());
  const BackwardHead head(writer, group.head);
  BackwardTile tile(writer, head, group.tiling, Side::queries, group.first);
  const auto finish = [&](Evaluator& evaluator, const Expr& row, const Expr& depth, Register sum) {
    head.finish_query(evaluator, row_of_head(writer.builder, head, row), depth, sum);
  };
  sum_cotangents(writer, group, head, tile, {{false, tile.keys(true), head.width, finish}});
  return group.count;
}

Expr emit_key_cotangents(KernelWriter& writer) {
  const std::vector<KeyCotangent> results = KeyCotangent::needed_by(writer);
  const BackwardGroup group(writer, Side::keys,
                            max(results.front().columns, results.back().columns));
  const BackwardHead head(writer, group.head);
  BackwardTile tile(writer, head, group.tiling, Side::keys, group.first);
  std::vector<SummedCotangent> cotangents;
  for (const KeyCotangent& result : results) {
    const auto finish = [&](Evaluator& evaluator, const Expr& row, const Expr& column,
                            Register sum) {
      const Expr key = known_below(writer.builder, row, head.keys);
      result.store(writer, evaluator, ir::joined(group.head, {key, column}), sum);
    };
    cotangents.push_back({result.is_of_values,
                          result.is_of_values ? tile.d_results() : tile.queries(), result.columns,
                          finish});
  }
  sum_cotangents(writer, group, head, tile, cotangents);
  return group.count;
}

}  // namespace

void add_attention_backward(Launcher& launcher) {
  launcher.add("attention_statistics", emit_row_statistics);
  launcher.add("attention_backward_queries", emit_query_cotangents);
  if (KeyCotangent::needed_by(launcher.new_writer()).empty()) return;
  launcher.add("attention_backward_keys", emit_key_cotangents);
}

}  // namespace plait::schedule::gpu
