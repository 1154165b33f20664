#pragma once

// A product by a frozen weight reads one packed copy in the forward pass, and another in the
// backward pass. To pack them inside the call, each just before its product, spares both.

#include <cstdint>
#include <vector>

#include "ir/function.hpp"

namespace plait::optimize {

/// When the weights of products are packed.
enum class Packing : std::uint8_t {
  ahead,
  /// In each call, where so many rows meet a weight that packing it costs a few percent.
  unless_often_used,
  in_each_call,
};

/// Those of `ahead`, which follow from the weights of `f`, that `packing` leaves to be stored.
std::vector<ir::Value> without_packed_in_call(const ir::Function& f, std::vector<ir::Value> ahead,
                                              Packing packing);

}  // namespace plait::optimize
