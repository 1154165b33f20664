#pragma once

// The meaning of each primitive that computes one array.

#include <plait/array.hpp>

#include <vector>

#include "ir/node.hpp"

namespace plait::reference {

/// One run of a node. The operands have the node's types, and its checks hold.
struct Call {
  const std::vector<Array>& operands;
  const sym::Values& values;
  const Origin& origin;

  [[nodiscard]] std::int64_t evaluate(const sym::Expr& expr) const {
    return sym::evaluate(expr, values);
  }
};

// Each fills `result`, which has the node's type and at least one element. A scatter may get
// an empty one, for which every index is out of range.

// elementwise.cpp
void compute(const ir::Iota& op, const Call& call, Array& result);
void compute(const ir::FromExtent& op, const Call& call, Array& result);
void compute(const ir::Unary& op, const Call& call, Array& result);
void compute(const ir::Binary& op, const Call& call, Array& result);
void compute(const ir::Compare& op, const Call& call, Array& result);
void compute(const ir::Select& op, const Call& call, Array& result);
void compute(const ir::Cast& op, const Call& call, Array& result);
void compute(const ir::Bitcast& op, const Call& call, Array& result);

// movement.cpp
void compute(const ir::Reshape& op, const Call& call, Array& result);
void compute(const ir::Expand& op, const Call& call, Array& result);
void compute(const ir::Permute& op, const Call& call, Array& result);
void compute(const ir::Pad& op, const Call& call, Array& result);
void compute(const ir::Slice& op, const Call& call, Array& result);
void compute(const ir::Concat& op, const Call& call, Array& result);
void compute(const ir::Gather& op, const Call& call, Array& result);
void compute(const ir::Scatter& op, const Call& call, Array& result);

// reductions.cpp
void compute(const ir::Sort& op, const Call& call, Array& result);
void compute(const ir::Cumulate& op, const Call& call, Array& result);
void compute(const ir::Reduce& op, const Call& call, Array& result);
void compute(const ir::Contract& op, const Call& call, Array& result);

// windows.cpp
void compute(const ir::Conv& op, const Call& call, Array& result);
void compute(const ir::Pool& op, const Call& call, Array& result);

}  // namespace plait::reference
