#pragma once

// Where the sums of a product go: through the epilogue, or to scratch, from where a second launch
// adds them up and runs the epilogue.

#include "schedule/gpu/items.hpp"
#include "schedule/product_shape.hpp"

namespace plait::schedule::gpu {

class ProductSums {
 public:
  /// A vector of neighbouring columns. The row is a number of the walk.
  struct Place {
    Expr batch;
    Expr row;
    Expr vector;
  };

  /// Scratch is `[copies, batch, rows, columns]`.
  ProductSums(KernelWriter& writer, const ProductShape& shape, Walk rows, const Expr& copies);

  [[nodiscard]] Expr vectors() const { return ceil_div(shape_.columns, vector_lanes); }

  void finish(const Place& place, Register sums);
  void store(const Expr& copy, const Place& place, Register sums);
  /// The body of the second launch. Gives its groups, which are none if there are no copies.
  Expr emit_finishing();

 private:
  /// With a mask, if the last vector may be partial.
  Strip strip_at(const Place& place);
  [[nodiscard]] loop::Address address(const Expr& copy, const Place& place,
                                      const Strip& strip) const;

  KernelWriter& writer_;
  const ProductShape& shape_;
  Walk rows_;
  Expr copies_;
  DType dtype_;
  loop::Buffer scratch_;
};

}  // namespace plait::schedule::gpu
