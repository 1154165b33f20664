#pragma once

// Random numbers as a pure function of a key and a position, made of plain integer ops. A key is a
// u32[2]. One key gives the same bits to each of these, so derive a new key for each draw.

#include <array>
#include <cstdint>

#include "ir/node.hpp"

namespace plait::ir {

/// The key for a seed.
Array random_key(std::uint64_t seed);
/// A new key for each of the integers `numbers`: their shape, and then an axis of 2.
Value derive_key(const Value& key, const Value& numbers);

/// Of dtype u32. Each element depends on the key and its row-major position alone.
Value random_bits(const Value& key, const Shape& shape);
/// Floats in [0, 1).
Value uniform(const Value& key, const Type& type);
/// Floats of mean 0 and variance 1.
Value normal(const Value& key, const Type& type);

/// Threefry-2x32 with 20 rounds. The words of `counter` are u32 values that broadcast.
std::array<Value, 2> threefry(const Value& key, const std::array<Value, 2>& counter);

}  // namespace plait::ir
