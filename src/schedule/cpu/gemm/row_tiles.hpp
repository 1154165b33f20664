#pragma once

#include <functional>

#include "schedule/emit/loops.hpp"

namespace plait::schedule::cpu {

/// Rows, shared evenly among register tiles: a tile of one or two rows would wait on latency.
class RowTiles {
 public:
  RowTiles(loop::Builder& builder, const Expr& rows, int most_rows);

  /// The number of tiles, or 1 if there are none.
  [[nodiscard]] const Expr& parts() const { return parts_; }

  /// Loops over the tiles. The body gets each one's number and its rows.
  void for_each(const std::function<void(const Expr& tile, const Range& rows)>& body) const;
  /// Branches to code for a tile of just so many `rows`.
  void for_height(const Range& rows, const std::function<void(int height)>& body) const;

 private:
  void branch(int most, const Expr& height, const std::function<void(int)>& body) const;

  loop::Builder* builder_;
  int most_rows_;
  Expr count_;
  Expr parts_;
  Expr least_rows_;
  /// How many of the first tiles have one row more.
  Expr taller_;
};

}  // namespace plait::schedule::cpu
