#include "schedule/cpu/gemm/task/row_lines.hpp"

#include <algorithm>

#include "schedule/emit/nest.hpp"

namespace plait::schedule::cpu {

RowLines::RowLines(const Shape& rows,
                   const std::function<std::vector<Expr>(const Index&)>& offsets) {
  const Index row = fresh_index(rows);
  Domain axes;
  for (const Expr& position : row) {
    if (const std::optional<Symbol> symbol = position.symbol()) axes.push_back(*symbol);
  }
  const Domain line = merge_axes(axes, offsets(row)).back().axes;
  const auto first = line.empty() ? 0 : std::ranges::find(row, Expr(line.front())) - row.begin();
  outer_ = {rows.begin(), rows.begin() + first};
  inner_ = {rows.begin() + first, rows.end()};
}

Index RowLines::row_at(const Index& line, const Expr& position) const {
  return ir::joined(line, unflatten(inner_, position));
}

void RowLines::for_each_part(loop::Builder& builder, const Range& rows,
                             const std::function<void(const Part&)>& body) const {
  if (product(outer_) == 1) return body({Index(outer_.size()), rows, -rows.begin});
  const Expr size = builder.let(max(length(), 1));
  const Range lines = {builder.let(floor_div(rows.begin, size)),
                       builder.let(ceil_div(rows.end, size))};
  builder.repeat(lines.begin, lines.end, [&](const Expr& line) {
    const Expr origin = builder.let(line * size - rows.begin);
    const Range positions = {builder.let(max(-origin, 0)),
                             builder.let(min(rows.end - rows.begin - origin, size))};
    body({position_in(builder, outer_, line), positions, origin});
  });
}

void RowLines::for_each_row(loop::Builder& builder, const Range& rows,
                            const std::function<void(const Expr&, const Index&)>& body) const {
  for_each_part(builder, rows, [&](const Part& part) {
    builder.repeat(part.positions.begin, part.positions.end, [&](const Expr& position) {
      body(part.origin + position, row_at(part.line, known_below(builder, position, length())));
    });
  });
}

void for_each_vector_within(loop::Builder& builder, const Expr& extent, int lanes,
                            const Range& positions, bool is_aligned,
                            const std::function<void(const Expr&, const Strip&)>& body) {
  const Symbol lane = builder.lanes(lanes);
  const Range vectors = {floor_div(positions.begin, lanes), ceil_div(positions.end, lanes)};
  builder.repeat(vectors.begin, vectors.end, [&](const Expr& vector) {
    const Expr start = vector * lanes;
    const auto is_below = [&](const Expr& end) {
      const Register numbers = builder.cast(builder.index(lane, lanes), DType::i32);
      const Register count = builder.index(min(max(end - start, 0), lanes));
      return builder.compare(CompareOp::less, numbers, builder.cast(count, DType::i32));
    };
    const auto partial = [&] {
      const Register before = is_below(positions.begin);
      const Register mask = builder.binary(BinaryOp::bit_xor, before, is_below(positions.end));
      body(start + lane, {lanes, {lane}, mask});
    };
    const auto whole = [&] {
      body(known_below(builder, vector, floor_div(extent, lanes)) * lanes + lane, {lanes, {lane}});
    };
    if (is_aligned) return whole();
    if (prove_less(extent, lanes)) return partial();
    builder.when_less(min(start - positions.begin, positions.end - start - lanes), 0, partial,
                      whole);
  });
}

}  // namespace plait::schedule::cpu
