#include "schedule/gpu/attention/backward_tile.hpp"

namespace plait::schedule::gpu {

BackwardTile::BackwardTile(KernelWriter& writer, const BackwardHead& head,
                           const AttentionTiling& tiling, Side side, const Expr& first)
    : products(writer, tiling, {first, side == Side::keys ? head.keys : head.queries * head.group}),
      writer_(writer),
      builder_(writer.builder),
      head_(head),
      tiling_(tiling),
      side_(side),
      first_(first) {}

void BackwardTile::for_each_block(const std::function<Range()>& choose,
                                  const std::function<void(const Block&)>& body) {
  const Expr count = side_ == Side::keys ? head_.queries * head_.group : head_.keys;
  products.for_each_block(products.agree_on(count, choose), [&](const Range& some) {
    const auto multiply = [&](const TileProducts::Element& of_queries,
                              const TileProducts::Element& of_keys, const Expr& width) {
      return side_ == Side::keys ? products.multiply(of_keys, of_queries, some, width)
                                 : products.multiply(of_queries, of_keys, some, width);
    };
    body({some, multiply(queries(), keys(false), head_.width),
          multiply(d_results(), values(), head_.features)});
  });
}

void BackwardTile::for_each_entry(const Block& block, const Visit& visit) {
  const Expr rows = head_.queries * head_.group;
  builder_.repeat(std::ssize(block.products), [&](const Expr& i) {
    const Index place = products.place_of_product(i);
    Expr number = builder_.let(first_ + place[0]);
    Expr key = builder_.let(block.range.begin + place[1]);
    if (side_ == Side::keys) std::swap(number, key);
    const AttentionHead::Row row = row_of_head(builder_, head_, min(number, rows - 1));
    const Range seen = head_.keys_in_bounds({row.query, row.query + 1});
    const Expr count = builder_.let(max(seen.end - seen.begin, 0) * max(min(rows - number, 1), 0));

    const auto replace = [&](const std::array<Register, 2>& x) {
      builder_.assign(block.products.front(), x[0]);
      builder_.assign(block.d_weights.front(), x[1]);
    };
    const Register zero = builder_.literal(traits(DType::f32).zero);
    builder_.when(
        is_within(builder_, key - seen.begin, count),
        [&] {
          replace(visit({{Evaluator(writer_), row, known_below(builder_, key, head_.keys),
                          builder_.variable(block.products.front())},
                         known_below(builder_, number, rows),
                         place[0],
                         builder_.variable(block.d_weights.front())}));
        },
        [&] { replace({zero, zero}); });
    rotate_variables(builder_, block.products);
    rotate_variables(builder_, block.d_weights);
  });
}

TileProducts::Element BackwardTile::queries() const {
  return [this](const Evaluator& evaluator, const Expr& row, const Expr& depth) {
    return head_.query(evaluator, row_of_head(builder_, head_, row), depth);
  };
}

TileProducts::Element BackwardTile::d_results() const {
  return [this](const Evaluator& evaluator, const Expr& row, const Expr& feature) {
    return head_.result_cotangent(evaluator, row_of_head(builder_, head_, row), feature);
  };
}

TileProducts::Element BackwardTile::keys(bool without_padding) const {
  return [=, this](const Evaluator& evaluator, const Expr& key, const Expr& depth) {
    const Register x = head_.key(evaluator, known_below(builder_, key, head_.keys), depth);
    return without_padding ? head_.without_padding(x) : x;
  };
}

TileProducts::Element BackwardTile::values() const {
  return [this](const Evaluator& evaluator, const Expr& key, const Expr& feature) {
    return head_.without_padding(
        head_.value(evaluator, known_below(builder_, key, head_.keys), feature));
  };
}

Range BackwardTile::other_side(const Expr& skips_by_hints) const {
  Range within;
  Expr count = head_.keys;
  if (side_ == Side::queries) {
    within = head_.keys_within_offsets(queries_of_tile(head_, tiling_, first_));
  } else {
    const Range some = head_.queries_within_offsets({first_, first_ + tiling_.rows()});
    within = {some.begin * head_.group, some.end * head_.group};
    count = head_.queries * head_.group;
  }
  if (!head_.op.offsets_are_hints) return within;
  return {within.begin * skips_by_hints, count + (within.end - count) * skips_by_hints};
}

}  // namespace plait::schedule::gpu
