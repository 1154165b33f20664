#include "schedule/cpu/attention/backward/backward_in_tiles.hpp"

#include "schedule/cpu/algorithms/procedures.hpp"
#include "schedule/cpu/attention/backward/block_product.hpp"

namespace plait::schedule::cpu {
namespace {

/// The panels that share a pass over the keys and their sums. More would not stay in level 2.
constexpr int batch_panels = 8;

/// Whether a product that adds to a cotangent of that `width` is in i16. Less than a block of keys
/// would not repay the rounding of the queries.
bool rounds_sums(const KernelWriter& writer, const BackwardHead& head, const Expr& width) {
  return is_worth_rounding(writer, head, width) && !prove_less(head.keys, block_keys);
}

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
      rounds_width_(rounds_sums(writer, head, head.width)),
      d_query_height_(panels_.height_for(rounds_width_ ? head.width : panels_.size)),
      d_query_size_(rounds_width_ ? writer.on_host(in_whole(in_whole(head.width, d_query_height_),
                                                            panels_.lanes)) *
                                        panels_.size
                                  : in_whole(panels_.size, d_query_height_) * queries_.stride),
      d_queries_(writer.scratch(DType::f32, d_query_size_ * batch_panels)),
      d_log_sum_exp_(panels_.allocate(DType::f32, batch_panels)),
      needs_sums_(writer.scratch(DType::i32, batch_panels)),
      products_(panels_.allocate(DType::f32, block_keys)),
      // A tile of the queries' cotangents may read past the last query.
      d_weights_(panels_.allocate(DType::f32, block_keys + 1)) {
  for (loop::Buffer& x : statistics_) x = panels_.allocate(DType::f32, batch_panels);
  for (loop::Buffer& x : row_sums_) x = panels_.allocate(DType::f32, batch_panels);
  allocate_rounded();
}

void BackwardInTiles::allocate_rounded() {
  if (RoundedKeys::suits(writer_, head_))
    rounded_products_.emplace(writer_, head_, panels_, block_);
  if (RoundedCotangents::suits(writer_, head_)) {
    rounded_d_weights_.emplace(writer_, panels_, block_, batch_panels);
  }
  for (QueryRows* x : {&queries_, &d_results_}) {
    if (!rounds_sums(writer_, head_, x->columns)) continue;
    x->rounded_rows.emplace(writer_, panels_, PaddedRows{x->rows, x->columns, x->lanes, x->stride},
                            batch_panels);
  }
  if (!rounds_width_) return;
  PaddedRows keys = block_.key_rows();
  keys.elements = finite_keys_;
  rounded_keys_.emplace(writer_, panels_, keys, RoundedValues::Use::backward);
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
        store(row_sums_, panel, {none.greatest, none.total, none.weighted});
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
      add_to_keys(panel, span);
      add_to_queries(panel, span);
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
  const Expr first_query = panel_at(0).queries.begin;
  const Range needed = skipping_.for_task({first_query, panel_at(count_ - 1).queries.end});
  for_each_key_block(builder_, needed, [&](const Range& block) {
    const Register is_copied = builder_.variable(builder_.literal(traits(DType::boolean).zero));
    const auto visit = [&](const QueryPanel& panel) {
      const Register greatest =
          panels_.load((only_for_sums ? row_sums_ : statistics_)[0], panel.place, panels_.size);
      with_keys_in(builder_, block, skipping_.for_panel(panel.queries, greatest),
                   [&](const KeySpan& span) {
                     builder_.when(is_copied, nullptr, [&] {
                       copy_block(block);
                       builder_.assign(is_copied, builder_.literal(traits(DType::boolean).one));
                     });
                     multiply(panel, span);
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
  if (head_.may_have_padding) {
    for_each_padded_vector(builder_, rows * block_.key_stride, panels_.lanes, [&](const Expr& i) {
      builder_.store({finite_keys_, i},
                     head_.without_padding(builder_.load({block_.keys, i}, panels_.lanes)));
    });
  }
  if (rounded_products_) rounded_products_->round_keys(rows);
  if (rounded_d_weights_) rounded_d_weights_->round_values(rows);
  if (rounded_keys_) rounded_keys_->round_values(rows);
}

void BackwardInTiles::multiply(const QueryPanel& panel, const KeySpan& span) {
  const int size = panels_.size;
  const auto from_row = [&](const PaddedRows& x, const Expr& row) -> TileRows {
    return {{x.elements, (span.first + row) * x.stride}, x.stride, 1};
  };
  const auto in_f32 = [&](const PaddedRows& left, const QueryRows& right, loop::Buffer result) {
    multiply_block(writer_, panels_.lanes,
                   {from_row(left, 0),
                    panel_of(right, panel.place),
                    {{result, 0}, size},
                    span.count,
                    size,
                    right.columns,
                    panels_.height,
                    false});
  };
  const auto products_in_f32 = [&] { in_f32(block_.key_rows(), queries_, products_); };
  const auto d_weights_in_f32 = [&] { in_f32(block_.value_rows(), d_results_, d_weights_); };
  const auto tile_in_f32 = [&](const Expr& row, const std::function<void(int, Register)>& finish) {
    panels_.multiply_tile(from_row(block_.key_rows(), row), panels_.height, queries_.panels,
                          panel.place * queries_.stride, size, head_.width, finish);
  };
  // Each is rounded only where the forward op has rounded its keys, or its values.
  const auto choose = [&](bool may_round, const std::function<void()>& rounded,
                          const std::function<void()>& plain) {
    if (!may_round) return plain();
    builder_.when_less(Panels::few_queries(writer_.library.target()), head_.queries, rounded,
                       plain);
  };
  choose(
      rounded_products_.has_value(),
      [&] {
        rounded_products_.value().multiply(panel.place, span.first, span.count, products_, size,
                                           tile_in_f32);
      },
      products_in_f32);
  choose(
      rounded_d_weights_.has_value(),
      [&] { rounded_d_weights_.value().multiply(panel.place, span, d_weights_); },
      d_weights_in_f32);
}

Register BackwardInTiles::start_panel(const QueryPanel& panel) {
  const int size = panels_.size;
  copy_rows(panel, queries_, panel.place, std::bind_front(&BackwardHead::query, &head_));
  copy_rows(panel, d_results_, panel.place,
            std::bind_front(&BackwardHead::result_cotangent, &head_));
  copy_rows(panel, results_, 0, std::bind_front(&BackwardHead::result, &head_));
  round_panel(panel);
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
  store(statistics_, panel, {log_sum_exp, builder_.literal(delta, 1), delta});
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

void BackwardInTiles::round_panel(const QueryPanel& panel) {
  for (QueryRows* x : {&queries_, &d_results_}) {
    if (x->rounded_rows) x->rounded_rows->round(panel.place);
  }
  if (rounded_d_weights_) {
    rounded_d_weights_->round_panel(panel.place, panel_of(d_results_, panel.place).start);
  }
  if (!rounded_products_) return;
  builder_.repeat(2, [&](const Expr& vector) {
    const Expr column = vector * panels_.lanes;
    const loop::Address start = panel_of(queries_, panel.place).start;
    rounded_products_.value().round_queries(panel.place, column,
                                            {start.buffer, start.offset + column});
  });
}

void BackwardInTiles::add_to_row_sums(const QueryPanel& panel, const KeySpan& span) {
  const int size = panels_.size;
  const Register in_span = scorer_.score(panel, span.keys, products_, size);
  const auto [greatest, total, weighted] = load(row_sums_, panel);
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
  store(row_sums_, panel,
        {before.greatest, builder_.binary(BinaryOp::add, before.total, own.total),
         builder_.binary(BinaryOp::add, before.weighted, own.weighted)});
}

void BackwardInTiles::finish_row_sums(const QueryPanel& panel) {
  const auto [greatest, total, weighted] = load(row_sums_, panel);
  const RowStatistics all = head_.statistics_of(
      {greatest, total, weighted}, panels_.load(d_log_sum_exp_, panel.place, panels_.size));
  // The other queries keep theirs, so that no query's bits depend on its neighbours.
  const std::array<Register, 3> given = load(statistics_, panel);
  const Register is_needed = head_.needs_sums(given[0], given[2]);
  store(statistics_, panel,
        {builder_.select(is_needed, all.greatest, given[0]),
         builder_.select(is_needed, all.share, given[1]),
         builder_.select(is_needed, all.delta, given[2])});
}

void BackwardInTiles::differentiate_softmax(const QueryPanel& panel, const KeySpan& span) {
  const int size = panels_.size;
  const std::array<Register, 3> loaded = load(statistics_, panel);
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

void BackwardInTiles::add_to_keys(const QueryPanel& panel, const KeySpan& span) {
  const Expr queries = builder_.let(max(panel.queries.end - panel.queries.begin, 0));
  for (const KeySums::Matrix& matrix : sums_.matrices) {
    const bool is_of_keys = !matrix.result.is_of_values;
    const loop::Buffer left = is_of_keys ? d_weights_ : products_;
    const QueryRows& right = is_of_keys ? queries_ : d_results_;
    const StridedRows sums = {sums_.row(matrix, slot_, span.keys.begin), matrix.stride};
    if (right.rounded_rows) {
      right.rounded_rows->add_product(panel.place, queries, left, span.count, sums);
      continue;
    }
    multiply_block(writer_, panels_.lanes,
                   {{{left, 0}, panels_.size, 1},
                    rows_of(right, panel.place),
                    sums,
                    span.count,
                    right.columns,
                    queries,
                    panels_.height,
                    true});
  }
}

void BackwardInTiles::add_to_queries(const QueryPanel& panel, const KeySpan& span) {
  const int size = panels_.size;
  const Expr start = panel.place * d_query_size_;
  if (!rounded_keys_) {
    return multiply_block(writer_, panels_.lanes,
                          {{{d_weights_, 0}, 1, size},
                           {{finite_keys_, span.first * block_.key_stride}, block_.key_stride},
                           {{d_queries_, start}, queries_.stride},
                           builder_.let(max(panel.queries.end - panel.queries.begin, 0)),
                           head_.width,
                           span.count,
                           d_query_height_,
                           true});
  }
  rounded_keys_->round_weights(span.first, span.count, d_weights_, size, [&](const Expr& row) {
    return panels_.load(d_weights_, row, size);
  });
  builder_.repeat(ceil_div(head_.width, d_query_height_), [&](const Expr& tile) {
    const Expr depth = tile * d_query_height_;
    rounded_keys_->add_tile(span.first, span.count, depth, d_query_height_,
                            builder_.alias(DType::f32, {d_queries_, start + depth * size}),
                            builder_.literal(traits(DType::f32).one, size));
  });
}

void BackwardInTiles::finish_panel(const QueryPanel& panel) {
  loop::Address sums = {d_queries_, panel.place * d_query_size_};
  if (rounded_keys_) {
    // The queries are no longer needed.
    const StridedRows rows = rows_of(queries_, panel.place);
    transpose(writer_, panels_.lanes, {sums, panels_.size}, head_.width, panels_.size, rows);
    sums = rows.start;
  }
  builder_.repeat(panel.queries.end - panel.queries.begin, [&](const Expr& row) {
    const Expr query = known_below(builder_, panel.queries.begin + row, head_.queries);
    const Expr start = sums.offset + row * queries_.stride;
    for_each_vector_of(writer_, head_.width, panels_.lanes,
                       [&](const Expr& depth, Evaluator& evaluator) {
                         head_.finish_query(evaluator, {panel.member, query}, depth,
                                            evaluator.load({sums.buffer, start + depth}));
                       });
  });
}

std::array<Register, 3> BackwardInTiles::load(const RowNumbers& from,
                                              const QueryPanel& panel) const {
  const auto number = [&](int i) { return panels_.load(from[i], panel.place, panels_.size); };
  return {number(0), number(1), number(2)};
}

void BackwardInTiles::store(const RowNumbers& to, const QueryPanel& panel,
                            const std::array<Register, 3>& x) const {
  for (std::size_t i = 0; i < x.size(); ++i) panels_.store(to[i], panel.place, x[i]);
}

Register BackwardInTiles::needs_sums(const QueryPanel& panel) const {
  return builder_.cast(builder_.load({needs_sums_, panel.place}), DType::boolean);
}

}  // namespace plait::schedule::cpu
