#include <plait/transforms.hpp>

#include <algorithm>
#include <unordered_set>

#include "ir/build.hpp"
#include "ops/detach.hpp"
#include "tensor/lazy/linker.hpp"
#include "tensor/transforms/dependence.hpp"
#include "tensor/transforms/derivative.hpp"
#include "transform/autodiff/differentiate.hpp"

namespace plait {
namespace {

using tensor::Cell;
using tensor::CellPtr;
using tensor::Cells;

/// Throws if `loss` may depend on a variable by a way that cannot be followed.
void require_whole_history(const CellPtr& loss, const Cells& history,
                           const std::vector<Tensor>& variables, Where where) {
  std::unordered_set<const tensor::Lineage*> seen;
  const auto check = [&](const tensor::Lineage* lineage) {
    if (lineage == nullptr || lineage->empty() || !seen.insert(lineage).second) return;
    for (std::size_t i = 0; i < variables.size(); ++i) {
      if (!lineage->may_contain(*tensor::cell_of(variables[i]))) continue;
      tensor::fail_at(where,
                      "gradients: the history from variable {} {} to the loss has been dropped, "
                      "by a later read or a transform; write the loss as a function, and use grad, "
                      "or detach what the derivative is not to pass, such as an update",
                      i, tensor::shape_text(variables[i]));
    }
  };
  check(loss->lost.get());
  for (const CellPtr& cell : history) {
    check(&cell->step->hidden);
    for (const CellPtr& operand : cell->step->operands) check(operand->lost.get());
  }
}

/// The function from the variables, and whatever else meets them, to the loss.
struct Forward {
  tensor::Linker linker;
  /// The held tensors on the way.
  tensor::Lineage inside;
};

Forward link_forward(const Cells& history, const Cells& variables) {
  std::unordered_set<CellPtr> active(variables.begin(), variables.end());
  const auto is_active = [&](const CellPtr& cell) { return active.contains(cell); };
  Forward forward;
  for (const CellPtr& cell : history) {
    if (std::ranges::none_of(cell->step->operands, is_active)) continue;
    forward.linker.add(cell);
    forward.inside.add(cell);
    forward.inside.add(cell->step->hidden);
    if (active.insert(cell).second) continue;
    // A variable that only renames another needs a node of its own to be told from it.
    ir::Value& value = forward.linker.value_of(cell);
    value = ir::make(ir::Reshape{value.shape()}, {value});
  }
  return forward;
}

/// The operands of `backward`. A variable that it takes no derivative from, being unused or frozen,
/// is detached: else the weights that the gradients update would seem to depend on it.
Cells backward_operands(const ir::Function& backward, Cells inputs, const Cells& variables,
                        Where where) {
  const std::unordered_set<CellPtr> asked(variables.begin(), variables.end());
  const auto sources = tensor::derivative_sources(backward.results());
  const auto detached = [](const tensor::Values& values, ir::Effects&) -> tensor::Values {
    return {ops::detach(values.front())};
  };
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (!asked.contains(inputs[i]) || sources.contains(backward.parameters()[i].node.get())) {
      continue;
    }
    inputs[i] = tensor::cell_of(
        tensor::record({inputs[i]}, std::vector<tensor::Names>(1), where, detached).front());
  }
  return inputs;
}

}  // namespace

std::vector<Tensor> gradients(const Tensor& loss, const std::vector<Tensor>& variables,
                              Where where) {
  const CellPtr& root = tensor::cell_of(loss);
  tensor::require_not_escaped(*root, where);
  tensor::require_loss("gradients", root->type, loss.axes(), where);
  const Cells cells = tensor::cells_of(variables);
  tensor::mark_differentiated(cells);
  std::uint64_t oldest = UINT64_MAX;
  for (const CellPtr& cell : cells) oldest = std::min(oldest, cell->id);

  auto lock = tensor::lock_history();
  const auto is_later = [&](const Cell& cell) { return cell.id > oldest; };
  const auto matters = [&](const Cell& cell) { return is_later(cell) && passes_derivative(cell); };
  require_whole_history(root, tensor::upstream({root}, matters), variables, where);
  auto [linker, inside] = link_forward(tensor::upstream({root}, is_later), cells);
  const tensor::Values inputs = linker.values_of(cells);
  const ir::Value output = linker.value_of(root);
  lock.unlock();

  const ir::OriginScope scope(tensor::origin_of(where));
  const ir::Function both =
      transform::pull_back(linker.function({output}), inputs, {0}, {ir::scalar(loss.dtype(), 1)});
  const ir::Function backward(both.parameters(), ir::rest_of(both.results(), 1), both.effects());
  return record_call(backward, backward_operands(backward, linker.inputs(), cells, where),
                     tensor::names_of(variables), where, inside);
}

}  // namespace plait
