#include "tensor/lazy/freeze.hpp"

#include <algorithm>
#include <optional>

#include "ir/build.hpp"
#include "rewrite/instantiate.hpp"
#include "tensor/lazy/narrow.hpp"
#include "tensor/lazy/read.hpp"

namespace plait::tensor {
namespace {

/// The history must be locked.
ir::Value as_constant(const Cell& cell) {
  if (cell.source == Cell::Source::foreign) return ir::constant(cell.value->copy());
  if (cell.recipe == nullptr) return ir::constant(shared_value(cell));
  Values parts;
  for (const CellPtr& part : cell.recipe->parts) parts.push_back(as_constant(*part));
  return cell.recipe->applied_to(parts);
}

}  // namespace

std::vector<Tensor> dynamic_parameters(Tracer& tracer, const std::vector<Tensor>& examples,
                                       const Names& dynamic) {
  std::vector<std::optional<sym::Symbol>> symbols(dynamic.size());
  std::vector<Tensor> parameters;
  parameters.reserve(examples.size());
  for (const Tensor& x : examples) {
    ir::Type type = type_of(x);
    for (std::size_t axis = 0; axis < x.axes().size(); ++axis) {
      const auto found = std::ranges::find(dynamic, x.axes()[axis]);
      if (found == dynamic.end()) continue;
      std::optional<sym::Symbol>& symbol = symbols[found - dynamic.begin()];
      const std::int64_t likely = std::max<std::int64_t>(sym::likely(type.shape[axis]), 1);
      if (!symbol) symbol = tracer.new_extent(*found, likely);
      type.shape[axis] = *symbol;
    }
    parameters.push_back(tracer.parameter(std::move(type), x.axes()));
  }
  return parameters;
}

Closure close_and_freeze(Tracer& tracer, const std::vector<Tensor>& results) {
  Closure closure = tracer.close(results, true);
  Cells traced;
  Cells frozen;
  for (const CellPtr& cell : closure.captured) {
    (cell->trace != nullptr ? traced : frozen).push_back(cell);
  }
  if (frozen.empty()) return closure;
  Cells wide = frozen;
  std::erase_if(wide, [](const CellPtr& cell) { return cell->recipe != nullptr; });
  compute(wide);

  const Values& parameters = closure.function.parameters();
  Values arguments = ir::first_of(parameters, parameters.size() - closure.captured.size());
  Values kept = arguments;
  const auto lock = lock_history();
  for (const CellPtr& cell : closure.captured) {
    if (cell->trace != nullptr) kept.push_back(parameters[arguments.size()]);
    arguments.push_back(cell->trace != nullptr ? kept.back() : as_constant(*cell));
  }
  closure.hidden.add(lineage_of(frozen));
  ir::Effects effects;
  const Values values = rewrite::splice(closure.function, arguments, effects);
  closure.function = {kept, values, std::move(effects)};
  closure.captured = std::move(traced);
  return closure;
}

}  // namespace plait::tensor
