#pragma once

#include <vector>

#include "schedule/gpu/items.hpp"
#include "schedule/product_shape.hpp"

namespace plait::schedule::gpu {

/// One operand of a product, as a matrix of its own axes by the depth. Its own are the rows or the
/// columns.
class Factor {
 public:
  enum class Side : std::uint8_t { left, right };

  Factor(const KernelWriter& writer, const ProductShape& shape, Side side);

  [[nodiscard]] const Value& value() const { return shape_.value.operand(is_left_ ? 0 : 1); }
  [[nodiscard]] const Shape& own_extents() const {
    return is_left_ ? shape_.rows : shape_.column_axes;
  }
  [[nodiscard]] Index index(const Index& batch, const Index& own, const Index& depth) const;
  /// The axes on which `index` may be in a convolution's padding.
  [[nodiscard]] ir::AxisList padded_axes() const;

  /// An element at new symbols, and where it is.
  Index batch_symbols;
  Index own_symbols;
  Index depth_symbols;
  Element element;

  /// The axis of each kind along which memory is contiguous, and no padding begins.
  std::optional<int> dense_own_axis;
  std::optional<int> dense_depth_axis;

 private:
  [[nodiscard]] std::optional<int> dense_axis(const Index& symbols) const;

  const ProductShape& shape_;
  bool is_left_;
};

/// What a group holds of a factor in local memory: `size` of its own positions by a step of the
/// depth. Each item carries a few pieces there, by way of registers, so that the next step can be
/// on its way while this one is multiplied.
class OperandTile {
 public:
  struct Place {
    Index batch;
    /// Which tile of the own positions.
    Expr tile;
    int size;
    int depth_step;
  };

  /// The walks number the positions.
  OperandTile(KernelWriter& writer, const Factor& factor, Walk own, Walk depth, Place place,
              const Expr& item, DType dtype);

  /// Starts to load a step of the depth. From position `depth_end` on, it is zeros.
  void fetch(const Expr& step, const Expr& depth_end);
  /// Stores that in local memory.
  void put();
  /// The element at a depth and an own position, both within the tile.
  [[nodiscard]] loop::Address at(const Expr& depth, const Expr& own) const;

 private:
  struct Piece {
    /// Within the tile, in the vectors of their walks.
    Expr own;
    Expr depth;
    Index own_index;
    Register elements;
  };

  KernelWriter& writer_;
  loop::Builder& builder_;
  const Factor& factor_;
  Walk own_;
  Walk depth_;
  Place place_;
  Expr item_;
  Strip strip_;
  loop::Buffer local_;
  int piece_count_ = 0;
  std::vector<Piece> pieces_;
};

}  // namespace plait::schedule::gpu
