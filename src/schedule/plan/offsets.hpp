#pragma once

// Places for buffers of known sizes in one block of memory. Unlike slots, these let several small
// buffers share what a large one has left:
//
//     offset  ^  [ a ][    c    ]
//             |  [ a ][ d ][ e  ]
//             |  [      b      ]
//             +-------------------> time

#include <cstdint>
#include <vector>

#include "sym/expr.hpp"

namespace plait::schedule {

/// A buffer that launch `first` writes and launch `last` is the last to read.
struct Tenancy {
  std::int64_t bytes = 0;
  int first = 0;
  int last = 0;
};

struct Offsets {
  /// For each tenancy.
  std::vector<std::int64_t> starts;
  std::int64_t bytes = 0;
};

Offsets assign_offsets(const std::vector<Tenancy>& tenancies);

/// The bytes that are in use at each of `count` launches. No offsets need less than their maximum.
std::vector<std::int64_t> live_bytes(const std::vector<Tenancy>& tenancies, int count);

/// The most that `bytes` can be, if the bounds of its symbols tell.
std::optional<std::int64_t> upper_bound_of(const sym::Expr& bytes);
/// That, or else its likely value.
std::int64_t at_largest(const sym::Expr& bytes);

}  // namespace plait::schedule
