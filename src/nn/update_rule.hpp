#pragma once

#include <plait/optimizers.hpp>

#include <vector>

#include "ir/node.hpp"

namespace plait::nn {

/// The running averages that `optimizer` keeps for each parameter. Throws `Error` if one of its
/// settings is out of range.
int count_moments(const Optimizer& optimizer);

/// Whether the size of its steps depends on how many came before.
bool corrects_bias(const Optimizer& optimizer);

inline constexpr int update_scalar_count = 3;

/// The f64 scalars of one update: the size of the step and the epsilon,
/// with Adam's bias corrections folded in, and the factor by which AdamW shrinks a parameter.
/// `steps` counts the earlier updates. If it has a count for each parameter, what follows from it
/// is a vector too.
std::vector<ir::Value> update_scalars(const Optimizer& optimizer, const ir::Value& steps,
                                      const ir::Value& rate);

/// Takes a parameter and then its moments, and gives the same after the update.
std::vector<ir::Value> apply_update(const Optimizer& optimizer,
                                    const std::vector<ir::Value>& scalars,
                                    const std::vector<ir::Value>& state, const ir::Value& gradient);

/// The Euclidean norm of all their elements, computed in `dtype`.
ir::Value norm_of_all(const std::vector<ir::Value>& values, DType dtype);

/// What scales gradients of that `norm` down to `largest`, as in PyTorch; 1 if they are within it.
ir::Value clip_factor(const ir::Value& norm, double largest);

}  // namespace plait::nn
