#pragma once

#include <plait/array.hpp>

#include <cstddef>
#include <cstdint>
#include <map>
#include <utility>
#include <vector>

#include "ir/node.hpp"

namespace plait::onnx {

/// What a function takes for granted of its arguments, beyond the types of its parameters. Where
/// that is not so, it fails a check; only `values` are not checked.
struct Guards {
  /// By the argument's position.
  std::map<std::size_t, Array> values;
  /// Expressions over the parameters' symbols that decide the graph's form, and what they come to.
  std::vector<std::pair<ir::Expr, std::int64_t>> outcomes;
  /// Checks on those symbols that ask more than ONNX does, because that makes the code faster.
  std::vector<ir::Check> assumptions;
  /// Whether there are such checks on extents that depend on data.
  bool assumes_data = false;
  /// Whether an extent decides how many parts a split has. The function serves all sizes, but a
  /// loop over those parts has no gradient and no standalone library until it is imported for one
  /// size.
  bool has_uncounted_parts = false;
  /// What data came to where they decided the graph's form, in order.
  std::vector<std::int64_t> observations;

  /// Whether the arguments have the parameters' names and types, and meet the guards that can be
  /// tested without running the function.
  [[nodiscard]] bool hold_for(const std::vector<ir::Value>& parameters,
                              const NamedArrays& arguments) const;
  /// Whether there are others, so that a call that fails may yet be valid.
  [[nodiscard]] bool rest_on_data() const { return assumes_data || !observations.empty(); }
};

/// Whether `argument` has one element but some axes, as ONNX Runtime allows a scalar input to have.
inline bool is_boxed_scalar(const Array& argument) {
  return argument.size() == 1 && !argument.shape().empty();
}

std::vector<Array> arrays_of(const NamedArrays& arguments);

}  // namespace plait::onnx
