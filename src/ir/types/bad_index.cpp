#include "ir/types/bad_index.hpp"

#include <fmt/format.h>

#include <array>

#include "ir/build.hpp"

namespace plait::ir {
namespace {

/// A number of this magnitude or more is beyond any axis by itself, and is reported as an index.
constexpr std::int64_t carried_limit = std::int64_t{1} << 48;

/// The index that stands for the number 0. Each culprit has a range of its own around that.
constexpr std::int64_t origin_of(Culprit culprit) {
  return -(std::int64_t{1} << 61) - 2 * carried_limit * static_cast<std::int64_t>(culprit);
}

/// In the order of `Culprit`. Each takes the number, and then the extent.
constexpr std::array<std::string_view, 5> culprit_messages = {
    "a slice that starts at {} is out of range for an axis of extent {}",
    "an update that starts at {} is out of range for an axis of extent {}",
    "target {} is out of range for {} classes",
    "sequence length {} is out of range for an axis of extent {}",
    // The gather's axis is several of the user's, flattened.
    "coordinate {} is out of range for its axis",
};

}  // namespace

Value bad_index(Culprit culprit, const Value& given) {
  const auto number = [](std::int64_t value) { return from_extent(value); };
  const Value is_carried =
      binary(BinaryOp::bit_and, compare(CompareOp::less, number(-carried_limit), given),
             compare(CompareOp::less, given, number(carried_limit)));
  return select(is_carried, given + number(origin_of(culprit)), given);
}

Value is_outside(const Value& given, const Expr& last) {
  return binary(BinaryOp::bit_or, compare(CompareOp::less, given, like(given, 0)),
                compare(CompareOp::less, from_extent(last), given));
}

std::optional<std::string> explain_bad_index(std::int64_t index, std::string_view extent) {
  for (std::size_t i = 0; i < culprit_messages.size(); ++i) {
    const std::int64_t origin = origin_of(static_cast<Culprit>(i));
    if (origin - carried_limit < index && index < origin + carried_limit) {
      return fmt::format(fmt::runtime(culprit_messages[i]), index - origin, extent);
    }
  }
  return std::nullopt;
}

}  // namespace plait::ir
