#pragma once

// Errors for positions that are data. A kernel can fail only in a gather or a scatter, and reports
// only the index. An op with a stricter rule, such as "a start is not negative", hands its gather
// an index that no axis has, and that carries the user's number for the message:
//
//     gather(x, select(start < 0, bad_index(Culprit::read_start, start), start))
//
// As it is a plain integer, it survives every pass, backend and file.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "ir/node.hpp"

namespace plait::ir {

/// What the user's number is. Files hold these values, so add new ones at the end.
enum class Culprit : std::uint8_t {
  read_start,
  update_start,
  target,
  sequence_length,
  coordinate,
};

/// For each of the i64 `given`, an index that is out of range.
Value bad_index(Culprit culprit, const Value& given);

/// Whether each of the i64 `given` lies outside [0, `last`].
Value is_outside(const Value& given, const Expr& last);

/// The message for `index`, on an axis of `extent`, if the index came from `bad_index`.
std::optional<std::string> explain_bad_index(std::int64_t index, std::string_view extent);

}  // namespace plait::ir
