#pragma once

#include <cstddef>

namespace plait {

/// Folds `value` into the running hash `seed`.
constexpr std::size_t mix_hash(std::size_t seed, std::size_t value) {
  const std::size_t product = (seed ^ value) * 0x9e3779b97f4a7c15ULL;
  return (product ^ (product >> 29)) + 1;
}

}  // namespace plait
