#pragma once

#include "schedule/emit/kernel_writer.hpp"

namespace plait::schedule::cpu {

/// The backward op of flash attention, in memory that is linear in the length. A task takes a part
/// of a head's queries through all its keys. If a head has several parts, a second launch adds up
/// what they have found for each key.
std::vector<KernelLaunch> generate_attention_backward(const Plan& plan, const Kernel& kernel,
                                                      Library& library);

}  // namespace plait::schedule::cpu
