#pragma once

#include "schedule/cpu/tasks.hpp"
#include "schedule/product.hpp"
#include "target/tile.hpp"

namespace plait::schedule::cpu {

/// The part of a product's result that the running task computes.
struct ProductTask {
  /// Of all tasks.
  Expr count;
  Index batch;
  Range rows;
  Range panels;
};

/// Tasks start at multiples of `bundle` panels, which divides those of `blocks`.
ProductTask choose_task(KernelWriter& writer, const Product& product, const Blocks& blocks,
                        const Expr& bundle);

}  // namespace plait::schedule::cpu
