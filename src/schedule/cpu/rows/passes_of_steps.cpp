#include "schedule/cpu/rows/passes_of_steps.hpp"

#include <algorithm>
#include <unordered_set>

namespace plait::schedule::cpu {
namespace {

bool is_step(const Kernel& kernel, const Value& x) {
  return std::ranges::count(kernel.steps, x, &RowStep::value) > 0;
}

bool is_loaded(const KernelWriter& writer, const Value& x) {
  return writer.is_stored(x) && !writer.is_output(x);
}

/// Whether the code for `user`, a step or the root, asks for `value`.
bool asks_for(const KernelWriter& writer, const Value& user, const Value& value) {
  std::vector<Value> open = user.node->operands();
  std::unordered_set<Value> seen;
  while (!open.empty()) {
    const Value x = open.back();
    open.pop_back();
    if (x == value) return true;
    if (!seen.insert(x).second || is_step(writer.kernel, x) || is_loaded(writer, x)) continue;
    open.insert(open.end(), x.node->operands().begin(), x.node->operands().end());
  }
  return false;
}

/// A value at hand less a row's value is cheaper to subtract again than to store.
bool is_cheap_difference(const KernelWriter& writer, const Value& value) {
  const Kernel& kernel = writer.kernel;
  const auto is_at_hand = [&](Value x) {
    if (std::ranges::count(kernel.kept, x, &KeptValue::value) > 0) return true;
    if (is_loaded(writer, without_reshapes(x)) && !kernel.stores_early) return true;
    for (; !is_step(kernel, x); x = Value(x.operand(0))) {
      if (!is_view(x.node->op())) return false;
    }
    return true;
  };
  const auto* op = value.as<ir::Binary>();
  return op != nullptr && op->kind == BinaryOp::sub && !writer.is_output(value) &&
         std::ranges::all_of(value.node->operands(), is_at_hand);
}

}  // namespace

std::vector<Pass> passes_of(const KernelWriter& writer) {
  const std::vector<RowStep>& steps = writer.kernel.steps;
  const auto joins = [&](const Pass& pass, const RowStep& step) {
    return pass.reduced == pass.end && step.domain == steps[pass.begin].domain &&
           std::none_of(steps.begin() + pass.begin, steps.begin() + pass.end,
                        [&](const RowStep& x) { return asks_for(writer, step.value, x.value); });
  };
  std::vector<Pass> passes;
  for (int i = 0; i < std::ssize(steps); ++i) {
    if (passes.empty() || (steps[i].domain && !joins(passes.back(), steps[i]))) {
      passes.push_back({i, i, i});
    }
    passes.back().end = i + 1;
    if (steps[i].domain) passes.back().reduced = i + 1;
  }
  return passes;
}

std::vector<KeptValue> worth_keeping(const KernelWriter& writer, const std::vector<Pass>& passes) {
  const Kernel& kernel = writer.kernel;
  std::vector<KeptValue> kept = kernel.kept;
  std::erase_if(kept, [&](const KeptValue& each) {
    const auto first =
        std::ranges::find_if(passes, [&](const Pass& x) { return each.step < x.end; });
    const bool is_needed_later =
        asks_for(writer, kernel.root, each.value) ||
        std::any_of(kernel.steps.begin() + first->end, kernel.steps.end(),
                    [&](const RowStep& step) { return asks_for(writer, step.value, each.value); });
    return !is_needed_later || is_cheap_difference(writer, each.value);
  });
  return kept;
}

}  // namespace plait::schedule::cpu
