#pragma once

// Random numbers as a pure function of a key and a position, made of plain integer ops. A key is a
// u32[2]. One key gives the same bits to each of these, so derive a new key for each draw.

#include <array>
#include <cstdint>
#include <limits>

#include "ops/types.hpp"

namespace plait::ops {

/// The key for a seed.
Array random_key(std::uint64_t seed);
/// The key for the bits of a u64 scalar.
Value key_words(const Value& bits);
/// A new key for each of the integers `numbers`: their shape, and then an axis of 2.
Value derive_key(const Value& key, const Value& numbers);

/// Of dtype u32. Each element depends on the key and its row-major position alone.
Value random_bits(const Value& key, const Shape& shape);
/// Floats in [0, 1).
Value uniform(const Value& key, const ir::Type& type);
/// Floats of mean 0 and variance 1.
Value normal(const Value& key, const ir::Type& type);

// A model's random ops have no key among their inputs, yet must draw anew at each call.

/// Stands in for a seed that is left out. As a float it is NaN, which nobody chooses.
inline constexpr std::int64_t no_seed = std::numeric_limits<std::int64_t>::max();

/// A u64[2] that differs from call to call: a word for the draws that have a seed, which a new
/// session repeats, and one for the others, which nothing repeats. It is an opaque node, so no pass
/// can fold it, and nothing runs until transform/call_keys.hpp has made it a parameter.
Value call_keys();
bool is_call_keys(const ir::Node& node);
/// `key`, changed by one of the two words.
Value key_for_this_call(const Value& key, bool has_seed);

/// Threefry-2x32 with 20 rounds. The words of `counter` are u32 values that broadcast.
std::array<Value, 2> threefry(const Value& key, const std::array<Value, 2>& counter);

}  // namespace plait::ops
