// Questions about a tensor's graph.

#include <plait/tensor.hpp>

#include "ir/build.hpp"
#include "tensor/linker.hpp"
#include "transform/structural_zero.hpp"

namespace plait {
namespace {

/// All the history of `x`, with its literals as constants.
ir::Function history_of(const Tensor& x) {
  const tensor::CellPtr& root = tensor::cell_of(x);
  const auto lock = tensor::lock_history();
  tensor::Linker linker;
  const auto reveal_literal = [&](const tensor::CellPtr& cell) {
    if (cell->source != tensor::Cell::Source::literal || cell->step != nullptr) return;
    linker.value_of(cell) = ir::constant(*cell->value);
  };
  reveal_literal(root);
  for (const tensor::CellPtr& cell : tensor::upstream({root})) {
    for (const tensor::CellPtr& operand : cell->step->operands) reveal_literal(operand);
    linker.add(cell);
  }
  return linker.function({linker.value_of(root)});
}

}  // namespace

bool is_structural_zero(const Tensor& x) {
  return transform::is_structural_zero(history_of(x).results().front());
}

Size operation_count(const Tensor& x) {
  return tensor::to_size(ir::operation_count(history_of(x)));
}

}  // namespace plait
