#pragma once

// What the ops of control flow and of sequences share.

#include "formats/onnx/call.hpp"

namespace plait::onnx {

Items if_op(Call& call);
/// For an If whose branches differ in rank: puts a copy of all that follows it into each. Gives the
/// outputs of the graph that holds the node.
Items if_with_rest(Call& call);

/// A bool of one element, with rank 0.
Value condition_of(const Item& item);

bool is_sequence(const Item& item);

/// `what` names them in the error for one that is not a tensor.
Values tensors_of(const Items& items, std::string_view what);

}  // namespace plait::onnx
