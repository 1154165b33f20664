#include "schedule/cpu/attention/backward/backward_in_tiles.hpp"

#include "schedule/cpu/algorithms/procedures.hpp"
#include "schedule/cpu/attention/backward/block_product.hpp"

namespace plait::schedule::cpu {
namespace {

/// The panels that share a pass over the keys and their sums. More would not stay in level 2.
constexpr int batch_panels = 8;

}  // namespace

BackwardInTiles::BackwardInTiles(KernelWriter& writer, const BackwardHead& head,
                                 const KeySums& sums, Expr slot)
    : writer_(writer),
      builder_(writer.builder),
      head_(head),
      sums_(sums),
      slot_(std::move(slot)),
      panels_(writer),
      block_(writer, head, panels_, head.may_have_padding),
      scorer_(writer, head, panels_),
      skipping_(writer, head, panels_),
      finite_keys_(head.may_have_padding
                       ? writer.scratch(DType::f32, block_.key_stride * block_keys)
                       : block_.keys),
      queries_(allocate(head.width, block_.key_lanes, batch_panels)),
      d_results_(allocate(head.features, block_.value_lanes, batch_panels)),
      results_(allocate(head.features, block_.value_lanes, 1)),
      query_height_(panels_.height_for(panels_.size)),
      d_query_size_(in_whole(panels_.size, query_height_) * queries_.stride),
      d_queries_(writer.scratch(DType::f32, d_query_size_ * batch_panels)),
      d_log_sum_exp_(panels_.allocate(DType::f32, batch_panels)),
      needs_sums_(writer.scratch(DType::i32, batch_panels)),
      products_(panels_.allocate(DType::f32, block_keys)),
      // A tile of the queries' cotangents may read past the last query.
      d_weights_(panels_.allocate(DType::f32, block_keys + 1)) {
  for (loop::Buffer& x : statistics_) x = panels_.allocate(DType::f32, batch_panels);
}

void BackwardInTiles::emit(const Expr& part) {
  block_.start();
  skipping_.look_at_keys(panels_.size);
  const Expr own = builder_.let(max(ceil_div(sums_.panels - part, sums_.parts), 0));
  builder_.repeat(ceil_div(own, batch_panels), [&](const Expr& batch) {
    first_ = builder_.let(part + batch * batch_panels * sums_.parts);
    count_ = builder_.let(max(min(own - batch * batch_panels, batch_panels), 1));
    const Register any_needs_sums =
        builder_.variable(builder_.literal(traits(DType::boolean).zero));
    for_each_panel([&](const QueryPanel& panel) {
      builder_.when(start_panel(panel), [&] {
        const RowSums none = head_.first_sums(panel.member, panels_.size);
        store_statistics(panel, {none.greatest, none.total, none.weighted});
        builder_.assign(any_needs_sums, builder_.literal(traits(DType::boolean).one));
      });
    });
    skipping_.decide();

    builder_.when(any_needs_sums, [&] {
      for_each_span(true, [&](const QueryPanel& panel, const KeySpan& span) {
        add_to_row_sums(panel, span);
      });
      for_each_panel([&](const QueryPanel& panel) {
        builder_.when(needs_sums(panel), [&] { finish_row_sums(panel); });
      });
    });
    for_each_span(false, [&](const QueryPanel& panel, const KeySpan& span) {
      differentiate_softmax(panel, span);
      add_to_cotangents(panel, span);
    });
    for_each_panel([&](const QueryPanel& panel) { finish_panel(panel); });
  });
}

BackwardInTiles::QueryRows BackwardInTiles::allocate(const Expr& columns, int lanes,
                                                     int count) const {
  const Expr stride = writer_.on_host(in_whole(columns, lanes));
  return {columns, lanes, stride, panels_.allocate(DType::f32, stride * count),
          panels_.allocate(DType::f32, stride * count)};
}

StridedRows BackwardInTiles::rows_of(const QueryRows& x, const Expr& place) const {
  return {{x.rows, place * x.stride * panels_.size}, x.stride};
}

StridedRows BackwardInTiles::panel_of(const QueryRows& x, const Expr& place) const {
  return {{x.panels, place * x.stride * panels_.size}, panels_.size};
}

QueryPanel BackwardInTiles::panel_at(const Expr& place) const {
  return numbered_panel(builder_, head_, panels_, builder_.let(first_ + place * sums_.parts),
                        place);
}

void BackwardInTiles::for_each_panel(const std::function<void(const QueryPanel&)>& body) {
  builder_.repeat(count_, [&](const Expr& place) { body(panel_at(place)); });
}

/// The last query fills the rows that have none.
void BackwardInTiles::for_each_row(
    const QueryPanel& panel,
    const std::function<void(const Expr&, const AttentionHead::Row&)>& body) {
  builder_.repeat(panels_.size, [&](const Expr& row) {
    const Expr query = min(panel.queries.begin + row, head_.queries - 1);
    body(row, {panel.member, known_below(builder_, query, head_.queries)});
  });
}

void BackwardInTiles::for_each_span(
    bool only_for_sums, const std::function<void(const QueryPanel&, const KeySpan&)>& body) {
  const auto multiply = [&](const QueryPanel& panel, const KeySpan& span, loop::Buffer left,
                            const Expr& stride, const QueryRows& right, loop::Buffer result) {
    multiply_block(writer_, panels_.lanes,
                   {{{left, span.first * stride}, stride, 1},
                    panel_of(right, panel.place),
                    {{result, 0}, panels_.size},
                    span.count,
                    panels_.size,
                    right.columns,
                    panels_.height,
                    false});
  };
  const Expr first_query = panel_at(0).queries.begin;
  const Range needed = skipping_.for_task({first_query, panel_at(count_ - 1).queries.end});
  for_each_key_block(builder_, needed, [&](const Range& block) {
    const Register is_copied = builder_.variable(builder_.literal(traits(DType::boolean).zero));
    const auto visit = [&](const QueryPanel& panel) {
      const Register greatest = panels_.load(statistics_[0], panel.place, panels_.size);
      with_keys_in(
          builder_, block, skipping_.for_panel(panel.queries, greatest), [&](const KeySpan& span) {
            builder_.when(is_copied, nullptr, [&] {
              copy_block(block);
              builder_.assign(is_copied, builder_.literal(traits(DType::boolean).one));
            });
            multiply(panel, span, block_.keys, block_.key_stride, queries_, products_);
            multiply(panel, span, block_.values, block_.value_stride, d_results_, d_weights_);
            body(panel, span);
          });
    };
    for_each_panel([&](const QueryPanel& panel) {
      if (!only_for_sums) return visit(panel);
      builder_.when(needs_sums(panel), [&] { visit(panel); });
    });
  });
}

void BackwardInTiles::copy_block(const Range& block) {
  const Expr rows = block_.copy(block);
  if (!head_.may_have_padding) return;
  for_each_padded_vector(builder_, rows * block_.key_stride, panels_.lanes, [&](const Expr& i) {
    builder_.store({finite_keys_, i},
                   head_.without_padding(builder_.load({block_.keys, i}, panels_.lanes)));
  });
}

Register BackwardInTiles::start_panel(const QueryPanel& panel) {
  const int size = panels_.size;
  copy_rows(panel, queries_, panel.place, std::bind_front(&BackwardHead::query, &head_));
  copy_rows(panel, d_results_, panel.place,
            std::bind_front(&BackwardHead::result_cotangent, &head_));
  copy_rows(panel, results_, 0, std::bind_front(&BackwardHead::result, &head_));
  for_each_row(panel, [&](const Expr& column, const AttentionHead::Row& row) {
    builder_.store({statistics_[0], panel.place * size + column}, head_.log_sum_exp(row));
    builder_.store({d_log_sum_exp_, panel.place * size + column}, head_.log_sum_exp_cotangent(row));
  });
  for (const QueryRows* x : {&queries_, &d_results_}) {
    skipping_.look_at(builder_.alias(DType::f32, rows_of(*x, panel.place).start),
                      x->stride * (size / panels_.lanes));
  }
  const Register zero = builder_.literal(traits(DType::f32).zero, panels_.lanes);
  for_each_padded_vector(builder_, d_query_size_, panels_.lanes, [&](const Expr& i) {
    builder_.store({d_queries_, panel.place * d_query_size_ + i}, zero);
  });

  // The terms come in the order of a weight's cotangent, so the two cancel if there is one key.
  const Register sum = builder_.variable(builder_.literal(traits(DType::f32).zero, size));
  builder_.repeat(head_.features, [&](const Expr& feature) {
    const Register d_result =
        panels_.load(d_results_.panels, panel.place * d_results_.stride + feature, size);
    builder_.assign(
        sum, builder_.multiply_add(panels_.load(results_.panels, feature, size), d_result, sum));
  });
  const Register delta =
      builder_.binary(BinaryOp::sub, sum, panels_.load(d_log_sum_exp_, panel.place, size));
  const Register log_sum_exp = panels_.load(statistics_[0], panel.place, size);
  store_statistics(panel, {log_sum_exp, builder_.literal(delta, 1), delta});
  const Register needs_sums = any_lane(builder_, head_.needs_sums(log_sum_exp, delta));
  builder_.store({needs_sums_, panel.place}, builder_.cast(needs_sums, DType::i32));
  return needs_sums;
}

void BackwardInTiles::copy_rows(const QueryPanel& panel, const QueryRows& to, const Expr& place,
                                const Element& element) {
  const StridedRows rows = rows_of(to, place);
  for_each_row(panel, [&](const Expr& number, const AttentionHead::Row& row) {
    copy_padded_row(
        writer_, to.columns, to.lanes, {to.rows, rows.start.offset + number * to.stride},
        [&](const Evaluator& evaluator, const Expr& i) { return element(evaluator, row, i); });
  });
  transpose(writer_, panels_.lanes, rows, panels_.size, to.columns, panel_of(to, place));
}

void BackwardInTiles::add_to_row_sums(const QueryPanel& panel, const KeySpan& span) {
  const int size = panels_.size;
  const Register in_span = scorer_.score(panel, span.keys, products_, size);
  const auto [greatest, total, weighted] = load_statistics(panel);
  const RowSums before = head_.raised_to({greatest, total, weighted}, in_span);
  // A block's sums start from zero, so that those of a long row do not drift.
  const Register zero = builder_.literal(total, 0);
  const RowSums own = {before.greatest, builder_.variable(zero), builder_.variable(zero)};
  builder_.repeat(span.count, [&](const Expr& row) {
    const Register d_weight =
        after_dropout(builder_, panels_.load(d_weights_, row, size), scorer_.dropout(row, size));
    const RowSums more = head_.with_key(own, panels_.load(products_, row, size), d_weight);
    builder_.assign(own.total, more.total);
    builder_.assign(own.weighted, more.weighted);
  });
  store_statistics(panel, {before.greatest, builder_.binary(BinaryOp::add, before.total, own.total),
                           builder_.binary(BinaryOp::add, before.weighted, own.weighted)});
}

void BackwardInTiles::finish_row_sums(const QueryPanel& panel) {
  const auto [greatest, total, weighted] = load_statistics(panel);
  const RowStatistics all = head_.statistics_of(
      {greatest, total, weighted}, panels_.load(d_log_sum_exp_, panel.place, panels_.size));
  store_statistics(panel, {all.greatest, all.share, all.delta});
}

void BackwardInTiles::differentiate_softmax(const QueryPanel& panel, const KeySpan& span) {
  const int size = panels_.size;
  const std::array<Register, 3> loaded = load_statistics(panel);
  const RowStatistics all = {loaded[0], loaded[1], loaded[2]};
  scorer_.for_each_score(panel, span.keys, products_, size,
                         [&](const Expr& row, const AttentionHead::Pair& pair, Register score) {
                           const auto [weight, d_product] = head_.differentiate(
                               pair, score, panels_.load(d_weights_, row, size), all);
                           panels_.store(products_, row, weight);
                           panels_.store(d_weights_, row, d_product);
                         });
  // The rest of the last tile must add nothing to the sums of the next keys.
  const Register zero = builder_.literal(traits(DType::f32).zero, size);
  builder_.repeat(span.count, in_whole(span.count, panels_.height), [&](const Expr& row) {
    panels_.store(products_, row, zero);
    panels_.store(d_weights_, row, zero);
  });
}

void BackwardInTiles::add_to_cotangents(const QueryPanel& panel, const KeySpan& span) {
  const Expr queries = builder_.let(max(panel.queries.end - panel.queries.begin, 0));
  multiply_block(writer_, panels_.lanes,
                 {{{d_weights_, 0}, 1, panels_.size},
                  {{finite_keys_, span.first * block_.key_stride}, block_.key_stride},
                  {{d_queries_, panel.place * d_query_size_}, queries_.stride},
                  queries,
                  head_.width,
                  span.count,
                  query_height_,
                  true});
  for (const KeySums::Matrix& matrix : sums_.matrices) {
    const bool is_of_keys = !matrix.result.is_of_values;
    const QueryRows& right = is_of_keys ? queries_ : d_results_;
    multiply_block(writer_, panels_.lanes,
                   {{{is_of_keys ? d_weights_ : products_, 0}, panels_.size, 1},
                    rows_of(right, panel.place),
                    {sums_.row(matrix, slot_, span.keys.begin), matrix.stride},
                    span.count,
                    right.columns,
                    queries,
                    panels_.height,
                    true});
  }
}

void BackwardInTiles::finish_panel(const QueryPanel& panel) {
  builder_.repeat(panel.queries.end - panel.queries.begin, [&](const Expr& row) {
    const Expr query = known_below(builder_, panel.queries.begin + row, head_.queries);
    const Expr start = panel.place * d_query_size_ + row * queries_.stride;
    for_each_vector_of(writer_, head_.width, panels_.lanes,
                       [&](const Expr& depth, Evaluator& evaluator) {
                         head_.finish_query(evaluator, {panel.member, query}, depth,
                                            evaluator.load({d_queries_, start + depth}));
                       });
  });
}

std::array<Register, 3> BackwardInTiles::load_statistics(const QueryPanel& panel) const {
  const auto load = [&](int i) { return panels_.load(statistics_[i], panel.place, panels_.size); };
  return {load(0), load(1), load(2)};
}

void BackwardInTiles::store_statistics(const QueryPanel& panel,
                                       const std::array<Register, 3>& statistics) const {
  for (std::size_t i = 0; i < statistics.size(); ++i) {
    panels_.store(statistics_[i], panel.place, statistics[i]);
  }
}

Register BackwardInTiles::needs_sums(const QueryPanel& panel) const {
  return builder_.cast(builder_.load({needs_sums_, panel.place}), DType::boolean);
}

}  // namespace plait::schedule::cpu
