// Questions about a tensor's graph.

#include <plait/tensor.hpp>

#include "tensor/lazy/linker.hpp"
#include "tensor/transforms/trace.hpp"

namespace plait {
namespace {

ir::Function history_of(const Tensor& x) {
  const tensor::CellPtr& root = tensor::cell_of(x);
  const auto lock = tensor::lock_history();
  tensor::Linker linker;
  linker.add(tensor::upstream({root}));
  return linker.function({linker.value_of(root)});
}

}  // namespace

transform::Vanishing tensor::ask_vanishing(const Tensor& x) {
  const Cell& cell = *cell_of(x);
  if (cell.trace != nullptr) Tracer::note_vanishing_asked();
  return cell.vanishing;
}

bool is_structural_zero(const Tensor& x) { return tensor::ask_vanishing(x).is_zero; }

Size operation_count(const Tensor& x) {
  return tensor::to_size(ir::operation_count(history_of(x)));
}

}  // namespace plait
