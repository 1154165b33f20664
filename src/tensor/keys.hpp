#pragma once

// Where the random ops of a model get their keys when it is called on tensors. The keys are data,
// so that a value which is computed again, as for a gradient, has the same numbers.

#include <optional>

#include "ops/random.hpp"
#include "tensor/lazy/history.hpp"

namespace plait::tensor {

/// Throws, in the name of `op`, unless `key` is a u64 scalar.
void require_key(std::string_view op, const Tensor& key, Where where);

/// A value for `ops::call_keys` that no other call gets. Under `jit` it is derived from a hidden
/// argument. Throws where one recording is run many times in one call, as in a loop.
Tensor next_call_keys(std::string_view op, bool spans_ranks, Where where);

/// As `record_call`, for a function that may draw random numbers. They follow from `key`, if there
/// is one, and are otherwise new.
std::vector<Tensor> record_model_call(const ir::Function& f, Cells operands,
                                      const std::optional<Tensor>& key, std::vector<Names> names,
                                      Where where);

}  // namespace plait::tensor
