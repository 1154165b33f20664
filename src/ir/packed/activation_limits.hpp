#pragma once

// Without VNNI, x86 multiplies u8 by i8 into sums of two products, which saturate at an i16.
// Widening those takes a second multiplication, so it pays to add several in i16 first. Either is
// exact while the activations are small enough for the weights at hand, and in a trained model
// nearly all are. So each group of a panel's steps has limits, with which the kernel compares what
// it reads.

#include <vector>

#include "ir/node.hpp"

namespace plait::ir {

/// The steps of a group, and the positions of K in each. With eight steps, half the groups of
/// ResNet-50 would be over their limit; with four, a twentieth are.
inline constexpr int steps_in_a_group = 4;
inline constexpr int bytes_in_a_step = 4;
inline constexpr int bytes_in_a_group = steps_in_a_group * bytes_in_a_step;

/// For i8 `panels` of [..., K, width], two u8 tables of [..., K / 16]: the largest activation with
/// which a whole group's pairs sum to an i16, and the largest with which each pair does.
std::vector<Value> activation_limits(const Value& panels);

}  // namespace plait::ir
