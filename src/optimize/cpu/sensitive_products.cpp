#include "optimize/cpu/sensitive_products.hpp"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "ir/build.hpp"
#include "ir/packed/panels.hpp"
#include "ir/weights/facts.hpp"

namespace plait::optimize {
namespace {

using ir::Node;
using ir::Value;
using Nodes = std::unordered_set<const Node*>;

template <class ElementwiseOp, class... Kinds>
bool has_kind(const Node& node, Kinds... kinds) {
  const auto* op = node.as<ElementwiseOp>();
  return op != nullptr && ((op->kind == kinds) || ...);
}

/// Whether its floats are whole numbers if those of its operands are.
bool keeps_whole_numbers(const Node& node) {
  return is_view(node.op()) || node.as<ir::Pad>() != nullptr || node.as<ir::Concat>() != nullptr ||
         node.as<ir::Gather>() != nullptr || node.as<ir::Scatter>() != nullptr ||
         node.as<ir::Select>() != nullptr || node.as<ir::Cast>() != nullptr ||
         node.as<ir::Reduce>() != nullptr || node.as<ir::Cumulate>() != nullptr ||
         has_kind<ir::Unary>(node, UnaryOp::neg, UnaryOp::abs) ||
         has_kind<ir::Binary>(node, BinaryOp::add, BinaryOp::sub, BinaryOp::mul, BinaryOp::max,
                              BinaryOp::min);
}

/// Whether the errors of its operands come out of it neither mixed with many others nor damped.
bool passes_errors_on(const Node& node) {
  return keeps_whole_numbers(node) || has_kind<ir::Unary>(node, UnaryOp::sqrt, UnaryOp::round) ||
         has_kind<ir::Binary>(node, BinaryOp::div, BinaryOp::rem, BinaryOp::pow);
}

/// Bytes are quantized numbers, which have an error of their own already.
bool is_index_type(DType dtype) { return is_integer(dtype) && byte_size(dtype) > 1; }

bool is_one_number(const Value& x) {
  return x.type().elements() == 1 || (is_view(x.node->op()) && is_one_number(x.operand(0)));
}

/// A condition as two numbers, as in a one-hot matrix. They may be weights, and so unknown.
bool is_indicator(const Node& node) {
  return node.as<ir::Select>() != nullptr && is_one_number(node.operands()[1]) &&
         is_one_number(node.operands()[2]);
}

/// Those with a factor that is made of indices or of conditions.
Nodes products_of_whole_numbers(const ir::Function& f) {
  Nodes whole;
  Nodes found;
  const auto is_whole = [&](const Value& x) {
    if (!is_float(x.dtype())) return x.dtype() == DType::boolean || is_index_type(x.dtype());
    const std::optional<Scalar> literal = ir::uniform_value(x);
    return literal ? literal->to_double() == std::floor(literal->to_double())
                   : whole.contains(x.node.get());
  };
  for (const ir::NodePtr& node : f.nodes()) {
    if (is_indicator(*node) ||
        (keeps_whole_numbers(*node) && std::ranges::all_of(node->operands(), is_whole))) {
      whole.insert(node.get());
    } else if (is_product(*node) && std::ranges::any_of(node->operands(), is_whole)) {
      found.insert(node.get());
    }
  }
  return found;
}

/// The nodes that lead to a `sink`, directly or by way of nodes that `pass`.
Nodes leading_to(const ir::Function& f, const auto& sink, const auto& pass) {
  Nodes found;
  for (const ir::NodePtr& node : f.nodes() | std::views::reverse) {
    if (!sink(*node) && !(found.contains(node.get()) && pass(*node))) continue;
    for (const Value& x : node->operands()) {
      if (is_float(x.dtype())) found.insert(x.node.get());
    }
  }
  return found;
}

bool truncates(const Node& node) {
  const auto* op = node.as<ir::Cast>();
  return op != nullptr ? is_index_type(op->dtype)
                       : has_kind<ir::Unary>(node, UnaryOp::floor, UnaryOp::ceil);
}

bool is_logarithm(const Node& node) { return has_kind<ir::Unary>(node, UnaryOp::log); }

/// Its weights have one sign, so each result is as faint as the bins that it adds.
bool is_filter_bank(const Node& node) {
  return is_product(node) && std::ranges::any_of(node.operands(), [](Value x) {
           while (is_view(x.node->op())) x = Value(x.operand(0));
           return ask(x, {ir::Question::Kind::is_nonnegative});
         });
}

/// `1 + x` is never faint.
bool keeps_faint_numbers(const Node& node) {
  const auto is_offset = [](const Value& x) {
    const std::optional<Scalar> literal = ir::uniform_value(x);
    return literal && literal->to_double() >= 1;
  };
  if (has_kind<ir::Binary>(node, BinaryOp::add)) {
    return std::ranges::none_of(node.operands(), is_offset);
  }
  return passes_errors_on(node) || is_filter_bank(node);
}

/// The nodes that only periodic functions read. The `x` of `x + sin(x)^2` is not among them.
Nodes phases(const ir::Function& f) {
  Nodes read_otherwise;
  for (const Value& x : f.results()) read_otherwise.insert(x.node.get());
  Nodes found;
  for (const ir::NodePtr& node : f.nodes() | std::views::reverse) {
    if (has_kind<ir::Unary>(*node, UnaryOp::sin, UnaryOp::cos, UnaryOp::tan)) continue;
    const bool is_phase = !read_otherwise.contains(node.get());
    if (is_phase) found.insert(node.get());
    if (is_phase && passes_errors_on(*node)) continue;
    for (const Value& x : node->operands()) read_otherwise.insert(x.node.get());
  }
  return found;
}

}  // namespace

Nodes sensitive_products(const ir::Function& f) {
  Nodes found = products_of_whole_numbers(f);
  found.merge(leading_to(f, truncates, passes_errors_on));
  found.merge(leading_to(f, is_logarithm, keeps_faint_numbers));
  found.merge(phases(f));
  std::erase_if(found, [](const Node* node) { return !is_product(*node); });
  return found;
}

}  // namespace plait::optimize
