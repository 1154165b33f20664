// Questions about a tensor's graph.

#include <plait/tensor.hpp>

#include <algorithm>
#include <unordered_set>

#include "ir/build.hpp"
#include "tensor/linker.hpp"
#include "transform/structural_zero.hpp"

namespace plait {
namespace {

bool is_zero_literal(const tensor::Cell& cell) {
  return cell.source == tensor::Cell::Source::literal && cell.step == nullptr &&
         transform::is_structural_zero(ir::constant(*cell.value));
}

ir::Function history_of(const Tensor& x) {
  const tensor::CellPtr& root = tensor::cell_of(x);
  const auto lock = tensor::lock_history();
  tensor::Linker linker;
  linker.add(tensor::upstream({root}));
  return linker.function({linker.value_of(root)});
}

}  // namespace

bool is_structural_zero(const Tensor& x) {
  // Step by step, since a few nodes settle it for most tensors, however long their history.
  std::vector<const tensor::Cell*> pending = {tensor::cell_of(x).get()};
  std::unordered_set<const tensor::Cell*> seen;
  const auto lock = tensor::lock_history();
  while (!pending.empty()) {
    const tensor::Cell& cell = *pending.back();
    pending.pop_back();
    if (!seen.insert(&cell).second || is_zero_literal(cell)) continue;
    if (cell.step == nullptr) return false;
    const ir::Function& body = *cell.step->body;
    const auto deciding = transform::deciding_parameters(body.results()[cell.index]);
    if (!deciding) return false;
    for (const ir::Value& parameter : *deciding) {
      const auto place = std::ranges::find(body.parameters(), parameter);
      pending.push_back(cell.step->operands[place - body.parameters().begin()].get());
    }
  }
  return true;
}

Size operation_count(const Tensor& x) {
  return tensor::to_size(ir::operation_count(history_of(x)));
}

}  // namespace plait
