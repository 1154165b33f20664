#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace plait::driver::cache {

using Bytes = std::span<const std::byte>;
using Digest = std::array<std::uint64_t, 2>;

/// A 128-bit hash of `parts` laid end to end, wherever they are cut.
Digest digest_of(const std::vector<Bytes>& parts);

}  // namespace plait::driver::cache
