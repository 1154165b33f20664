#pragma once

// A GEMM's rows may have several axes, such as a batch and an image's height and width. A *line* is
// as many of the last ones as lie evenly in memory, so that its rows are found without a division.

#include <functional>
#include <utility>

#include "schedule/emit/loops.hpp"

namespace plait::schedule::cpu {

class RowLines {
 public:
  /// Along a line, each of a row's `offsets` has one stride.
  RowLines(const Shape& rows, const std::function<std::vector<Expr>(const Index&)>& offsets);

  static RowLines of_last_axis(const Shape& rows) {
    return {ir::first_of(rows, rows.size() - 1), Shape{rows.back()}};
  }

  /// The part of a line that lies within some range of rows.
  struct Part {
    Index line;
    Range positions;
    /// Added to a position, it counts rows from the first of that range.
    Expr origin;
  };

  [[nodiscard]] Expr length() const { return product(inner_); }
  [[nodiscard]] Index some_line() const { return fresh_index(outer_); }
  [[nodiscard]] Index row_at(const Index& line, const Expr& position) const;

  void for_each_part(loop::Builder& builder, const Range& rows,
                     const std::function<void(const Part&)>& body) const;
  /// The body gets each of `rows`, counted from the first, and that row's index.
  void for_each_row(loop::Builder& builder, const Range& rows,
                    const std::function<void(const Expr&, const Index&)>& body) const;

 private:
  RowLines(Shape outer, Shape inner) : outer_(std::move(outer)), inner_(std::move(inner)) {}

  Shape outer_;
  Shape inner_;
};

/// Loops over some `positions` of an axis of `extent`, in vectors that start at multiples of
/// `lanes`. Either end may need a mask, unless it `is_aligned`.
void for_each_vector_within(loop::Builder& builder, const Expr& extent, int lanes,
                            const Range& positions, bool is_aligned,
                            const std::function<void(const Expr&, const Strip&)>& body);

}  // namespace plait::schedule::cpu
