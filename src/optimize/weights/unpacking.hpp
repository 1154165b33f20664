#pragma once

// Finds the weights that can be rebuilt from their packed forms, because packing only moves their
// bits:
//
//     prepare: (w) -> permute(reshape(pad(w)))
//
// gives the steps "permute back" and "leave out the padding". A session that may need its model's
// weights again, for a variant, can then free them all the same.

#include <plait/array.hpp>

#include <cstdint>
#include <vector>

#include "ir/node.hpp"

namespace plait::optimize {

/// Makes dense bytes from dense bytes.
struct UnpackStep {
  /// If not empty, the input is words of 32 bits, and first bit `i` of each is taken from
  /// `bit_places[i]`, after the bits of `flipped_bits` are inverted.
  std::vector<int> bit_places = {};
  std::uint32_t flipped_bits = 0;
  /// The output is this strided view of the input. All are in bytes.
  std::int64_t offset = 0;
  std::vector<std::int64_t> extents;
  std::vector<std::int64_t> strides;
};

struct Unpacking {
  /// The position of the weight, and that of its packed form.
  int weight = 0;
  int packed = 0;
  std::vector<UnpackStep> steps;
};

/// At most one for each weight leaf that `packed` follow from.
std::vector<Unpacking> find_unpackings(const std::vector<ir::Value>& packed);

/// An array with the bytes of the weight, of any dtype and shape.
Array unpack(Array packed, const std::vector<UnpackStep>& steps);

}  // namespace plait::optimize
