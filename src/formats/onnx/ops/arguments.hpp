#pragma once

// What the builders of ONNX's ops share in reading a node. The formulas are in src/ops, whose
// notation builders may use too.

#include "base/error.hpp"
#include "formats/onnx/call.hpp"
#include "ops/checks.hpp"
#include "ops/formula.hpp"

namespace plait::onnx {

using namespace ops::notation;

using ir::like;
using ops::Relation;
using ops::require_length;
using ops::require_rank;
using ops::require_shape;

/// An input that ONNX asks to be a scalar, and that exporters also give as a list of one.
inline Value single(const Value& x) { return reshape(x, {}); }

inline std::optional<Value> optional_single(Call& call, std::size_t position) {
  const std::optional<Value> x = call.optional_input(position);
  return x ? std::optional(single(*x)) : std::nullopt;
}

inline std::int64_t positive_attribute(Call& call, std::string_view name,
                                       std::optional<std::int64_t> fallback = {}) {
  const std::int64_t value = call.integer(name, fallback);
  if (value < 1) fail("{} must be positive, not {}", name, value);
  return value;
}

}  // namespace plait::onnx
