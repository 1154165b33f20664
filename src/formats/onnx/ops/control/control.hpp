#pragma once

// What the ops of control flow and of sequences share.

#include "formats/onnx/call.hpp"

namespace plait::onnx {

Items if_op(Call& call);

/// A bool of one element, with rank 0.
Value condition_of(const Item& item);

bool is_sequence(const Item& item);

/// `what` names them in the error for one that is not a tensor.
Values tensors_of(const Items& items, std::string_view what);

}  // namespace plait::onnx
