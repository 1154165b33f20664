#pragma once

// What the ways of differentiating have in common.

#include <plait/tracing.hpp>

#include "tensor/transforms/trace.hpp"

namespace plait::tensor {

/// Runs `call` on stand-ins of its arguments' types.
Closure trace_call(std::string_view kind, detail::FlatCall& call, Where where);

std::vector<Names> names_of(const std::vector<Tensor>& tensors);

/// A tangent or cotangent of `value`, with the axes in the order of `value`. Throws, in the name of
/// `role`, if the two cannot have one type.
Tensor align_change(std::string_view role, const Tensor& change, const Tensor& value, Where where);

/// Throws unless the type is that of a float scalar.
void require_loss(std::string_view op, const ir::Type& type, const Names& names, Where where);

}  // namespace plait::tensor
