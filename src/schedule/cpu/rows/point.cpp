#include "schedule/cpu/rows/point.hpp"

namespace plait::schedule::cpu {

Point Point::inside(const Loop& loop, const Expr& place, const Strip& strip) const {
  Point point = *this;
  point.evaluator.enter(strip);
  point.position = place;
  point.offset = offset * loop.extent() + place;
  loop.place(place, point.positions);
  for (const Stream& stream : staged) {
    const Expr there = substitute(stream.address.offset, point.positions);
    point.evaluator.redirect(stream.value, {stream.address.buffer, there});
  }
  return point;
}

void Point::visit(const Loop& loop, const Range& range, const Body& body) const {
  for_each_vector(*builder, loop.extent(), loop.lanes, range,
                  [&](const Expr& place, const Strip& strip) { body(inside(loop, place, strip)); });
}

void Point::visit(const Nest& nest, const std::vector<Range>& box, const Body& body) const {
  if (nest.empty()) return body(*this);
  visit(nest.front(), box.front(),
        [&](const Point& inner) { inner.visit(ir::rest_of(nest, 1), ir::rest_of(box, 1), body); });
}

void Point::visit_all(const Nest& nest, const Body& body) const {
  std::vector<Range> box;
  for (const Expr& count : vector_counts(nest)) box.push_back({0, count});
  visit(nest, box, body);
}

Expr vector_count(const Loop& loop) { return ceil_div(loop.extent(), loop.lanes); }

Shape vector_counts(const Nest& nest) {
  Shape counts;
  for (const Loop& loop : nest) counts.push_back(vector_count(loop));
  return counts;
}

Nest without_last(const Nest& nest) { return ir::first_of(nest, nest.size() - 1); }

}  // namespace plait::schedule::cpu
