#pragma once

// An op that a loop records again, on operands of the same types, has the same few nodes. Building
// and freeing those takes longer than adding 100,000 bytes, so the new step shares the earlier
// one's.

#include <plait/tensor.hpp>

#include <functional>
#include <initializer_list>
#include <string_view>

namespace plait::tensor {

/// What `record` gives, which is called unless this thread has lately done so for the same `op`,
/// line and kinds of operands. It must make one step, of `operands` in their order, that is neither
/// a view nor has an extent from data. Only their types and names may decide what it builds.
Tensor record_or_repeat(std::string_view op, std::initializer_list<const Tensor*> operands,
                        Where where, const std::function<Tensor()>& record);

}  // namespace plait::tensor
