#pragma once

#include <plait/array.hpp>

#include <cstddef>
#include <cstdint>
#include <map>
#include <utility>
#include <vector>

#include "ir/node.hpp"

namespace plait::onnx {

/// What a function takes for granted of its arguments, beyond the types of its parameters.
struct Premises {
  /// By the argument's position.
  std::map<std::size_t, Array> values;
  /// Expressions over the parameters' symbols, and what they come to.
  std::vector<std::pair<ir::Expr, std::int64_t>> outcomes;

  /// Whether the arguments have the parameters' names, ranks and constant extents, and meet these.
  [[nodiscard]] bool hold_for(const std::vector<ir::Value>& parameters,
                              const NamedArrays& arguments) const;
};

std::vector<Array> arrays_of(const NamedArrays& arguments);

}  // namespace plait::onnx
