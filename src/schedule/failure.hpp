#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>

#include "ir/types/check.hpp"
#include "ir/types/type.hpp"

namespace plait::schedule {

/// What a status of compiled code means. It is plain data, so that the disk cache can hold it.
struct Failure {
  /// The value of a symbol that is bound at run time.
  struct OutOfBounds {
    sym::Symbol symbol;
  };
  struct TooLarge {
    ir::Type result;
  };
  struct BadIndex {
    sym::Expr extent;
    bool is_unsigned = false;
  };

  std::variant<ir::Check, OutOfBounds, TooLarge, BadIndex> cause;
  /// The start of the message, which names the node.
  std::string prefix = {};

  /// Symbols that are not among `values` appear by name. `at_fault` is what the kernel has
  /// reported.
  [[nodiscard]] std::string message(const sym::Values& values,
                                    std::optional<std::int64_t> at_fault = std::nullopt) const;
};

}  // namespace plait::schedule
