#include "schedule/cpu/attention/tile_scores.hpp"

#include "loop/math.hpp"
#include "schedule/cpu/attention/key_block.hpp"
#include "schedule/cpu/transposition.hpp"

namespace plait::schedule::cpu {
namespace {

/// The dtype of four bytes that holds every number of `dtype`.
DType word_for(DType dtype) { return is_float(dtype) ? DType::f32 : DType::i32; }

}  // namespace

QueryPanel numbered_panel(loop::Builder& builder, const AttentionHead& head, const Panels& panels,
                          const Expr& number, const Expr& place) {
  const Expr position = builder.let(floor_div(number, head.group));
  return {place,
          known_below(builder, mod(number, head.group), head.group),
          position,
          {position * panels.size, min((position + 1) * panels.size, head.queries)}};
}

TileScores::TileScores(KernelWriter& writer, const AttentionHead& head, const Panels& panels)
    : writer_(writer), builder_(writer.builder), head_(head), panels_(panels) {
  for (std::size_t i = 0; i < head.matrices.size(); ++i) {
    matrices_.push_back(panels.allocate(DType::f32, block_keys));
  }
  if (!matrices_.empty()) rows_ = panels.allocate(DType::f32, block_keys);
  if (has_dropout(head.op)) dropouts_ = panels.allocate(DType::f32, block_keys);
}

std::optional<Register> TileScores::dropout(const Expr& row, int columns) const {
  if (!dropouts_) return std::nullopt;
  return panels_.load(*dropouts_, row, columns);
}

Register TileScores::score(const QueryPanel& panel, const Range& keys, loop::Buffer scores,
                           int columns) {
  const Register greatest = builder_.variable(builder_.literal(traits(DType::f32).lowest, columns));
  for_each_score(panel, keys, scores, columns,
                 [&](const Expr& row, const AttentionHead::Pair& pair, Register score) {
                   if (dropouts_) panels_.store(*dropouts_, row, head_.dropout(pair).value());
                   panels_.store(scores, row, score);
                   builder_.assign(greatest, greater_number(builder_, greatest, score));
                 });
  return greatest;
}

void TileScores::for_each_score(const QueryPanel& panel, const Range& keys, loop::Buffer products,
                                int columns, const Visit& visit) {
  for (std::size_t i = 0; i < matrices_.size(); ++i) transpose_matrix(i, panel, keys, columns);
  // Each query's offsets, as positions among `keys`. Beyond a block they need not be exact.
  const auto diagonal = [&](const std::optional<Expr>& offset) -> std::optional<Register> {
    if (!offset || head_.op.offsets_are_hints) return std::nullopt;
    const Expr first = head_.position_of(panel.queries.begin) + *offset - keys.begin;
    const Expr near = builder_.let(max(min(first, block_keys), -columns));
    return builder_.cast(builder_.index(near + panels_.lane(columns), columns), DType::i32);
  };
  const std::optional<Register> last_seen = diagonal(head_.op.causal_offset);
  const std::optional<Register> first_seen = diagonal(head_.op.window_offset);

  const Register hidden = builder_.literal(traits(DType::f32).lowest, columns);
  in_lanes(panel, columns, [&](const Expr& query, const Strip& strip) {
    builder_.repeat(keys.end - keys.begin, [&](const Expr& row) {
      std::vector<Register> elements;
      for (std::size_t i = 0; i < matrices_.size(); ++i) {
        const DType dtype = head_.matrices[i].dtype();
        const Register bits = panels_.load(matrices_[i], row, columns);
        elements.push_back(builder_.cast(builder_.bitcast(bits, word_for(dtype)), dtype));
      }
      const AttentionHead::Pair pair = {Evaluator(writer_).within(strip),
                                        {panel.member, query},
                                        known_below(builder_, keys.begin + row, head_.keys),
                                        panels_.load(products, row, columns),
                                        elements};
      Register score = head_.score(pair);
      const auto hide_where = [&](CompareOp relation, Register bound) {
        const Register key = builder_.cast(builder_.index(row), DType::i32);
        score = builder_.select(builder_.compare(relation, key, bound), hidden, score);
      };
      if (last_seen) hide_where(CompareOp::greater, *last_seen);
      if (first_seen) hide_where(CompareOp::less, *first_seen);
      visit(row, pair, score);
    });
  });
}

void TileScores::transpose_matrix(std::size_t matrix, const QueryPanel& panel, const Range& keys,
                                  int columns) {
  const Expr count = builder_.let(max(keys.end - keys.begin, 0));
  builder_.repeat(columns, [&](const Expr& row) {
    const Expr query =
        known_below(builder_, min(panel.queries.begin + row, head_.queries - 1), head_.queries);
    copy_padded_row(writer_, count, panels_.lanes, {rows_, row * block_keys},
                    [&](const Evaluator& evaluator, const Expr& key) {
                      const Register x = head_.matrix_element(
                          evaluator, matrix, {panel.member, query}, keys.begin + key);
                      return builder_.bitcast(builder_.cast(x, word_for(x.dtype)), DType::f32);
                    });
  });
  transpose(writer_, panels_.lanes, {{rows_, 0}, block_keys}, columns, count,
            {{matrices_[matrix], 0}, panels_.size});
}

void TileScores::in_lanes(const QueryPanel& panel, int columns,
                          const std::function<void(const Expr&, const Strip&)>& body) {
  if (columns == panels_.size) {
    return for_each_vector(builder_, head_.queries, columns, {panel.position, panel.position + 1},
                           body);
  }
  const Symbol& lane = panels_.lane(columns);
  const Register count = builder_.index(head_.queries - panel.queries.begin);
  body(panel.queries.begin + lane,
       {columns, {lane}, builder_.compare(CompareOp::less, builder_.index(lane, columns), count)});
}

}  // namespace plait::schedule::cpu
