#include "schedule/cpu/attention/attention_in_tiles.hpp"

#include "schedule/cpu/attention/softmax.hpp"
#include "schedule/cpu/transposition.hpp"

namespace plait::schedule::cpu {

AttentionInTiles::AttentionInTiles(KernelWriter& writer, const AttentionHead& head)
    : writer_(writer),
      builder_(writer.builder),
      head_(head),
      panels_(writer),
      // A weight of zero must keep a value from the queries that do not see it.
      block_(writer, head, panels_, hides_values(head.op) || rounds_values(writer, head)),
      scorer_(writer, head, panels_),
      feature_height_(panels_.height_for(head.features)),
      query_rows_(writer.on_host(in_whole(head.width, panels_.lanes))),
      sum_rows_(writer.on_host(in_whole(in_whole(head.features, feature_height_), panels_.lanes))),
      queries_(panels_.allocate_for_each(DType::f32, query_rows_)),
      sums_(panels_.allocate_for_each(DType::f32, sum_rows_)),
      greatest_(panels_.allocate_for_each(DType::f32, 1)),
      totals_(panels_.allocate_for_each(DType::f32, 1)),
      scores_(panels_.allocate(DType::f32, block_keys)),
      rows_(writer.scratch(DType::f32, max(query_rows_, sum_rows_) * panels_.lanes)) {
  if (RoundedKeys::suits(writer, head)) {
    rounded_keys_.emplace(writer, head, panels_, block_);
  }
  if (rounds_values(writer, head)) {
    rounded_values_.emplace(writer, panels_, block_.value_rows(), RoundedValues::Use::forward);
  }
}

void AttentionInTiles::emit(const Range& numbers) {
  numbers_ = numbers;
  block_.start();
  KeySkipping skipping(writer_, head_, panels_);
  for_each_panel([&](const QueryPanel& panel) { start_panel(panel, skipping); });
  skipping.look_at_keys(block_keys);
  skipping.decide();

  const Range needed =
      skipping.for_task({floor_div(numbers.begin, head_.group) * panels_.size,
                         min(ceil_div(numbers.end, head_.group) * panels_.size, head_.queries)});
  for_each_key_block(builder_, needed,
                     [&](const Range& block) { attend_to_block(block, skipping); });

  const std::optional<Register> lacks_non_finite = block_.lacks_non_finite();
  for_each_panel([&](const QueryPanel& panel) { finish_panel(panel, lacks_non_finite); });
}

void AttentionInTiles::for_each_panel(const std::function<void(const QueryPanel&)>& body) {
  builder_.repeat(numbers_.begin, numbers_.end, [&](const Expr& number) {
    body(numbered_panel(builder_, head_, panels_, number, builder_.let(number - numbers_.begin)));
  });
}

void AttentionInTiles::for_each_vector_in(
    const QueryPanel& panel, const std::function<void(const Expr&, const Range&)>& body) {
  const Range& queries = panel.queries;
  builder_.repeat(ceil_div(queries.end - queries.begin, panels_.lanes), [&](const Expr& vector) {
    const Expr first = builder_.let(queries.begin + vector * panels_.lanes);
    body(vector * panels_.lanes, {first, builder_.let(min(first + panels_.lanes, queries.end))});
  });
}

void AttentionInTiles::start_panel(const QueryPanel& panel, KeySkipping& skipping) {
  const Register zero = builder_.literal(traits(DType::f32).zero, panels_.size);
  // A vector without queries must not pass for one of padding, which would skip no keys.
  panels_.store(greatest_, panel.place, zero);
  const Register sink = head_.sink(panel.member);
  const Register greatest = greater_number(builder_, least_score(builder_), sink);
  for_each_vector_in(panel, [&](const Expr& column, const Range& queries) {
    // The last query fills the lanes that have none.
    builder_.repeat(panels_.lanes, [&](const Expr& row) {
      const Expr query =
          known_below(builder_, min(queries.begin + row, queries.end - 1), head_.queries);
      copy_padded_row(writer_, head_.width, panels_.lanes, {rows_, row * query_rows_},
                      [&](const Evaluator& evaluator, const Expr& depth) {
                        return head_.query(evaluator, {panel.member, query}, depth);
                      });
    });
    skipping.look_at(rows_, query_rows_);
    const loop::Address vector = {queries_, panel.place * query_rows_ * panels_.size + column};
    transpose(writer_, panels_.lanes, {{rows_, 0}, query_rows_}, panels_.lanes, head_.width,
              {vector, panels_.size});
    if (rounded_keys_) rounded_keys_->round_queries(panel.place, column, vector);
    builder_.store({greatest_, panel.place * panels_.size + column + panels_.lane(panels_.lanes)},
                   builder_.splat(greatest, panels_.lanes));
  });
  panels_.store(totals_, panel.place,
                head_.op.has_sinks
                    ? builder_.splat(softmax_weight(writer_, sink, greatest), panels_.size)
                    : zero);
  builder_.repeat(sum_rows_, [&](const Expr& feature) {
    panels_.store(sums_, panel.place * sum_rows_ + feature, zero);
  });
}

void AttentionInTiles::attend_to_block(const Range& block, const KeySkipping& skipping) {
  const Register is_copied = builder_.variable(builder_.literal(traits(DType::boolean).zero));
  const auto copy = [&] {
    const Expr rows = block_.copy(block);
    if (rounded_keys_) rounded_keys_->round_keys(rows);
    if (rounded_values_) rounded_values_->round_values(rows);
    builder_.assign(is_copied, builder_.literal(traits(DType::boolean).one));
  };
  for_each_panel([&](const QueryPanel& panel) {
    const Range own =
        skipping.for_panel(panel.queries, panels_.load(greatest_, panel.place, panels_.size));
    with_keys_in(builder_, block, own, [&](const KeySpan& span) {
      builder_.when(is_copied, nullptr, copy);
      const bool is_never_half = prove_less(mod(-head_.queries, panels_.size), panels_.lanes);
      if (is_never_half) return attend(panel, span, panels_.size);
      builder_.when_less(
          panel.queries.begin + panels_.lanes, head_.queries,
          [&] { attend(panel, span, panels_.size); }, [&] { attend(panel, span, panels_.lanes); });
    });
  });
}

void AttentionInTiles::attend(const QueryPanel& panel, const KeySpan& span, int columns) {
  multiply_keys(panel, span, columns);
  const Register in_span = scorer_.score(panel, span.keys, scores_, columns);
  const Register before = panels_.load(greatest_, panel.place, columns);
  const Register greatest = greater_number(builder_, before, in_span);
  panels_.store(greatest_, panel.place, greatest);

  const Register shrink = softmax_weight(writer_, before, greatest);
  const Register total = weigh_keys(span, greatest);
  panels_.store(totals_, panel.place,
                builder_.multiply_add(panels_.load(totals_, panel.place, columns), shrink, total));
  add_values(panel, span, shrink);
}

void AttentionInTiles::multiply_keys(const QueryPanel& panel, const KeySpan& span, int columns) {
  const auto in_f32 = [&](const Expr& row, const std::function<void(int, Register)>& finish) {
    panels_.multiply_tile(
        {{block_.keys, (span.first + row) * block_.key_stride}, block_.key_stride, 1},
        panels_.height, queries_, panel.place * query_rows_, columns, head_.width, finish);
  };
  if (rounded_keys_) {
    return rounded_keys_->multiply(panel.place, span.first, span.count, scores_, columns, in_f32);
  }
  builder_.repeat(ceil_div(span.count, panels_.height), [&](const Expr& tile) {
    const Expr first = tile * panels_.height;
    in_f32(first, [&](int row, Register sums) { panels_.store(scores_, first + row, sums); });
  });
}

Register AttentionInTiles::weigh_keys(const KeySpan& span, Register greatest) {
  const Register total = builder_.variable(builder_.literal(greatest, 0));
  const auto weight_of = [&](const Expr& row) {
    const Register weight =
        softmax_weight(writer_, panels_.load(scores_, row, greatest.lanes), greatest);
    builder_.assign(total, builder_.binary(BinaryOp::add, total, weight));
    return after_dropout(builder_, weight, scorer_.dropout(row, greatest.lanes));
  };
  if (rounded_values_) {
    rounded_values_->round_weights(span.first, span.count, scores_, greatest.lanes, weight_of);
  } else {
    builder_.repeat(span.count,
                    [&](const Expr& row) { panels_.store(scores_, row, weight_of(row)); });
  }
  return total;
}

void AttentionInTiles::add_values(const QueryPanel& panel, const KeySpan& span, Register shrink) {
  const int columns = shrink.lanes;
  builder_.repeat(ceil_div(head_.features, feature_height_), [&](const Expr& tile) {
    const Expr feature = tile * feature_height_;
    const loop::Buffer sums =
        builder_.alias(DType::f32, {sums_, (panel.place * sum_rows_ + feature) * panels_.size});
    if (rounded_values_) {
      return rounded_values_->add_tile(span.first, span.count, feature, feature_height_, sums,
                                       shrink);
    }
    panels_.multiply_tile(
        {{block_.values, span.first * block_.value_stride + feature}, 1, block_.value_stride},
        feature_height_, scores_, 0, columns, span.count, [&](int row, Register part) {
          panels_.store(sums, row,
                        builder_.multiply_add(panels_.load(sums, row, columns), shrink, part));
        });
  });
}

void AttentionInTiles::finish_panel(const QueryPanel& panel,
                                    std::optional<Register> lacks_non_finite) {
  for_each_vector_in(panel, [&](const Expr& column, const Range& queries) {
    transpose(writer_, panels_.lanes,
              {{sums_, panel.place * sum_rows_ * panels_.size + column}, panels_.size},
              head_.features, panels_.lanes, {{rows_, 0}, sum_rows_});
    builder_.repeat(queries.end - queries.begin, [&](const Expr& row) {
      const auto weighted_values = [&](Evaluator& evaluator, const Expr& feature) {
        return evaluator.load({rows_, row * sum_rows_ + feature});
      };
      const Expr place = panel.place * panels_.size + column + row;
      head_.finish({panel.member, known_below(builder_, queries.begin + row, head_.queries)},
                   {builder_.load({greatest_, place}), builder_.load({totals_, place}),
                    weighted_values, lacks_non_finite});
    });
  });
}

}  // namespace plait::schedule::cpu
