#include "nn/training/logits.hpp"

#include <algorithm>
#include <ranges>

#include "ir/build.hpp"
#include "ir/composite.hpp"
#include "ir/control/control.hpp"
#include "transform/autodiff/straight_through.hpp"

namespace plait::training {
namespace {

using ir::Value;

bool is_unary(const Value& x, UnaryOp kind) {
  return x.as<ir::Unary>() != nullptr && x.as<ir::Unary>()->kind == kind;
}

Logits logits_along(const Value& x, ir::AxisList axes, bool is_log = false) {
  std::erase_if(axes, [&](int axis) { return x.shape()[axis] == 1; });
  return {x, axes.size() == 1 ? std::optional(axes.front()) : std::nullopt, is_log};
}

/// `exp(x) / sum(exp(x))`, as some converters write a softmax.
std::optional<Logits> before_written_out_softmax(const Value& y) {
  const auto* quotient = y.as<ir::Binary>();
  if (quotient == nullptr || quotient->kind != BinaryOp::div) return std::nullopt;
  const Value& terms = y.operand(0);
  Value total = y.operand(1);
  while (total.as<ir::Reshape>() != nullptr || total.as<ir::Expand>() != nullptr) {
    total = Value(total.operand(0));
  }
  const auto* sum = total.as<ir::Reduce>();
  if (sum == nullptr || sum->kind != BinaryOp::add || total.operand(0) != terms ||
      !is_unary(terms, UnaryOp::exp)) {
    return std::nullopt;
  }
  return logits_along(terms.operand(0), sum->axes);
}

/// After an If whose branches differ in rank, the rest of the model is in those branches.
std::optional<Logits> before_link_in_branches(Link link, const Value& y) {
  if (!y.as<ir::If>()->symbols.empty()) return std::nullopt;
  std::vector<std::optional<Logits>> found;
  const ir::Op op = with_regions(y.node->op(), [&](const ir::Region& branch) {
    if (failure_of(*branch) != nullptr) return branch;
    std::vector<Value> results = branch->results();
    const std::optional<Logits>& logits = found.emplace_back(before_final(link, results[y.index]));
    if (logits) results[y.index] = logits->value;
    return std::make_shared<const ir::Function>(branch->parameters(), results, branch->effects());
  });
  if (found.empty()) return std::nullopt;
  std::optional<Logits> logits = found.front();
  if (!logits || !found.back()) return std::nullopt;
  logits->value = {make_node(op, y.node->operands()), y.index};
  return logits;
}

/// A decoder that is unrolled stacks the probabilities of its steps.
std::optional<Logits> before_concatenated_links(Link link, const Value& y) {
  std::vector<Value> parts;
  std::optional<Logits> last;
  for (const Value& operand : y.node->operands()) {
    const std::optional<Logits> part = before_final(link, operand);
    if (!part || part->axis == y.as<ir::Concat>()->axis) return std::nullopt;
    if (last && (last->axis != part->axis || last->is_log != part->is_log)) return std::nullopt;
    parts.push_back(cast(part->value, y.dtype()));
    last = part;
  }
  if (last) last->value = {with_operands(y.node, std::move(parts)), 0};
  return last;
}

std::optional<Logits> before_link(Link link, const Value& y) {
  if (y.as<ir::If>() != nullptr) return before_link_in_branches(link, y);
  if (y.as<ir::Concat>() != nullptr) return before_concatenated_links(link, y);
  if (link == Link::sigmoid) {
    if (as_composite(y, "sigmoid") == nullptr) return std::nullopt;
    return Logits{y.operand(0), std::nullopt};
  }
  // Probabilities and their logarithms have the same logits.
  if (const bool is_log = is_unary(y, UnaryOp::log); is_log || is_unary(y, UnaryOp::exp)) {
    std::optional<Logits> logits = before_final(link, y.operand(0));
    if (!logits || logits->is_log == is_log) return std::nullopt;
    logits->is_log = is_log;
    return logits;
  }
  for (const bool is_log : {false, true}) {
    if (const ir::Composite* op = as_composite(y, is_log ? "log_softmax" : "softmax")) {
      return logits_along(y.operand(0), op->axes, is_log);
    }
  }
  return before_written_out_softmax(y);
}

/// Where `axis` of the operand of `moved` has gone.
std::optional<int> axis_after(const Value& moved, int axis) {
  if (const auto* op = moved.as<ir::Permute>()) return ir::inverse_permutation(op->order)[axis];
  if (moved.as<ir::Reshape>() == nullptr) return axis;
  const ir::Shape& before = moved.operand(0).shape();
  for (int i = 0; i < moved.rank(); ++i) {
    if (moved.shape()[i] == before[axis] &&
        product(ir::rest_of(moved.shape(), i)) == product(ir::rest_of(before, axis))) {
      return i;
    }
  }
  return std::nullopt;
}

bool moves_or_casts(const Value& y) {
  return is_view(y.node->op()) || y.as<ir::Gather>() != nullptr ||
         (y.as<ir::Cast>() != nullptr && is_float(y.operand(0).dtype()));
}

}  // namespace

std::optional<Logits> before_final(Link link, const Value& output) {
  std::vector<Value> moves;
  Value y = output;
  while (true) {
    if (const std::optional<Value> exact = transform::before_fake_quantization(y)) {
      y = *exact;
    } else if (moves_or_casts(y)) {
      y = moves.emplace_back(y).operand(0);
    } else {
      break;
    }
  }
  std::optional<Logits> logits = before_link(link, y);
  if (!logits) return std::nullopt;
  for (const Value& move : std::views::reverse(moves)) {
    std::vector<Value> operands = move.node->operands();
    operands.front() = logits->value;
    logits->value = {with_operands(move.node, std::move(operands)), 0};
    if (logits->axis) logits->axis = axis_after(move, *logits->axis);
  }
  return logits;
}

}  // namespace plait::training
