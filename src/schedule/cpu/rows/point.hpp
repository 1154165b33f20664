#pragma once

#include <functional>
#include <vector>

#include "schedule/cpu/rows/streams.hpp"
#include "schedule/emit/loops.hpp"

namespace plait::schedule::cpu {

/// A place in a kernel's loops: the positions on the axes so far, and the code that holds there.
struct Point {
  using Body = std::function<void(Point)>;

  explicit Point(KernelWriter& writer) : builder(&writer.builder), evaluator(writer) {}

  loop::Builder* builder;
  Evaluator evaluator;
  sym::Substitution positions;
  /// In the innermost loop.
  Expr position;
  /// Within a pass over a row: the count of elements before this one.
  Expr offset;
  /// The streams that are in scratch memory here, with their addresses in it.
  std::vector<Stream> staged;

  [[nodiscard]] Point inside(const Loop& loop, const Expr& place, const Strip& strip = {}) const;

  /// Each loops from here inward. Ranges are in vectors.
  void visit(const Loop& loop, const Range& range, const Body& body) const;
  void visit(const Nest& nest, const std::vector<Range>& box, const Body& body) const;
  void visit_all(const Nest& nest, const Body& body) const;

  Register evaluate(const Value& value, const Index& index) {
    return evaluator.evaluate(value, substitute(index, positions));
  }
  void store_root(const Index& index) { evaluator.store_root(substitute(index, positions)); }
};

Expr vector_count(const Loop& loop);
Shape vector_counts(const Nest& nest);
Nest without_last(const Nest& nest);

}  // namespace plait::schedule::cpu
