#include "optimize/simplify/fold_constants.hpp"

#include <plait/error.hpp>

#include <algorithm>

#include "ir/build.hpp"
#include "reference/interpreter.hpp"
#include "rewrite/rules.hpp"

namespace plait::optimize {
namespace {

using namespace rewrite;
using ir::Value;

/// Room for a vector of channels. Beyond it, compiling a kernel is faster than interpreting.
constexpr std::int64_t most_elements = 4096;
/// A contraction of small operands can still be a lot of work.
constexpr std::int64_t most_operations = 4 * most_elements;

bool is_at_most(const ir::Expr& count, std::int64_t limit) {
  return count.constant() && count.offset() <= limit;
}

bool is_small(const Value& x) { return is_at_most(x.type().elements(), most_elements); }
bool is_literal(const Value& x) { return x.as<ir::Constant>() != nullptr; }
bool is_broadcast(const Value& x) { return x.as<ir::Expand>() != nullptr; }

bool is_small_literal(const Value& x) {
  return is_literal(is_broadcast(x) ? x.operand(0) : x) && is_small(x);
}

bool is_worth_folding(const Value& x) {
  const std::vector<Value>& operands = x.node->operands();
  if (is_literal(x) || is_broadcast(x)) return false;
  const bool is_still_a_broadcast =
      (ir::is_view(x.node->op()) || ir::is_elementwise(x.node->op())) &&
      std::ranges::all_of(operands, is_broadcast);
  return !is_still_a_broadcast && std::ranges::all_of(operands, is_small_literal) && is_small(x) &&
         is_at_most(ir::operation_count(*x.node), most_operations);
}

Array evaluate(const Value& x) {
  if (const auto* literal = x.as<ir::Constant>()) return literal->value;
  std::vector<Array> operands;
  for (const Value& operand : x.node->operands()) operands.push_back(evaluate(operand));
  sym::Values no_symbols;
  return reference::interpret(*x.node, operands, no_symbols)[x.index];
}

bool repeats_one_value(const Array& array) {
  if (array.size() < 2) return false;
  const Scalar first = element(array, 0);
  for (std::int64_t i = 1; i < array.size(); ++i) {
    if (element(array, i) != first) return false;
  }
  return true;
}

Replacement folded(const Match& match) {
  try {
    const Array array = evaluate(match.root());
    // As a broadcast, it takes no memory and other rules know its value.
    if (repeats_one_value(array)) return ir::full(match.root().shape(), element(array, 0));
    return ir::constant(array);
  } catch (const Error&) {
    return std::nullopt;  // An index out of range, say: that is an error of the run.
  }
}

}  // namespace

ir::Function fold_constants(const ir::Function& f, Control& control) {
  return apply_rules(f, {{"fold_constants", constant().where(is_worth_folding), folded}}, control);
}

}  // namespace plait::optimize
