#include "ir/packed/planes.hpp"

#include <algorithm>

#include "ir/build.hpp"
#include "ir/composite.hpp"
#include "ir/function.hpp"

namespace plait::ir {
namespace {

constexpr const char* planes_kind = "window_on_planes";

}  // namespace

const Window* window_of(const Op& op) {
  if (const auto* pool = std::get_if<Pool>(&op)) return &pool->window;
  const auto* conv = std::get_if<Conv>(&op);
  return conv != nullptr ? &conv->window : nullptr;
}

Value window_on_planes(const Op& op, const std::vector<Value>& operands) {
  const int rank = operands.front().rank();
  const auto body = [&](std::vector<Value> x) -> std::vector<Value> {
    x[0] = move_axis(x[0], 1, rank - 1);
    if (x.size() > 1) x[1] = permute(x[1], joined(axis_range(2, rank), {1, 0}));
    return {move_axis(make(op, std::move(x)), rank - 1, 1)};
  };
  return composite(planes_kind, operands, body).front();
}

const Node* planar_window(const Value& x) {
  const Composite* op = as_composite(x, planes_kind);
  if (op == nullptr) return nullptr;
  const auto is_window = [](const NodePtr& node) { return window_of(node->op()) != nullptr; };
  return std::ranges::find_if(op->body->nodes(), is_window)->get();
}

}  // namespace plait::ir
