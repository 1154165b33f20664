#include "tensor/lazy/read.hpp"

#include <algorithm>
#include <optional>
#include <unordered_map>
#include <unordered_set>

#include "tensor/lazy/linker.hpp"
#include "tensor/lazy/program.hpp"
#include "tensor/transforms/trace.hpp"

namespace plait {
namespace tensor {
namespace {

bool is_pending(const Cell& cell) { return cell.value == nullptr; }

/// Those of `pending` whose values are worth their memory. The other results of a step are among
/// them: each gradient, if read alone, would repeat the whole backward pass.
Cells cells_to_keep(const Cells& roots, const Cells& pending) {
  std::unordered_set<const void*> seen;
  Cells kept;
  const auto keep = [&](const CellPtr& cell) {
    if (cell != nullptr && is_pending(*cell) && seen.insert(cell.get()).second) {
      kept.push_back(cell);
    }
  };
  for (const CellPtr& root : roots) keep(root);
  for (const CellPtr& cell : pending) {
    if (cell->held && cell->recipe == nullptr) keep(cell);
    if (cell->step->results.empty() || !seen.insert(cell->step.get()).second) continue;
    for (const std::weak_ptr<Cell>& sibling : cell->step->results) keep(sibling.lock());
  }
  return kept;
}

/// The program of a read, and where the value of each kept cell is to come from.
struct Plan {
  std::shared_ptr<const ir::Function> function;
  Cells inputs;
  Cells kept;
  /// Positions among the inputs, and then the function's results. A cell that only renames another
  /// shares its value.
  std::vector<std::size_t> sources;
};

Plan plan(const Cells& roots, const Cells& pending) {
  Cells kept = cells_to_keep(roots, pending);
  Linker linker;
  linker.add(upstream(kept, is_pending));
  std::unordered_map<ir::Value, std::size_t> positions;
  for (const ir::Value& input : linker.values_of(linker.inputs())) {
    positions.emplace(input, positions.size());
  }
  Values results;
  std::vector<std::size_t> sources;
  for (const ir::Value& value : linker.values_of(kept)) {
    const auto [place, is_new] = positions.emplace(value, positions.size());
    if (is_new) results.push_back(value);
    sources.push_back(place->second);
  }
  return {std::make_shared<const ir::Function>(linker.function(std::move(results))),
          linker.inputs(), std::move(kept), std::move(sources)};
}

/// The read of one op on computed operands needs no linking: its step's body is the program.
std::optional<Plan> plan_single_step(const Cells& roots) {
  if (roots.size() != 1 || !is_pending(*roots[0]) || roots[0]->step == nullptr) return std::nullopt;
  const Application& step = *roots[0]->step;
  const Values& results = step.body->results();
  if (step.generic || results.size() != 1 || results[0].as<ir::Parameter>() != nullptr) {
    return std::nullopt;
  }
  for (const CellPtr& operand : step.operands) {
    // Linking lets the compiler see that two operands are one.
    if (is_pending(*operand) || std::ranges::count(step.operands, operand) > 1) return std::nullopt;
  }
  return Plan{step.body, step.operands, roots, {step.operands.size()}};
}

}  // namespace

void compute(const Cells& cells) {
  auto lock = lock_history();
  std::optional<Plan> planned = plan_single_step(cells);
  if (!planned) {
    const Cells pending = upstream(cells, is_pending);
    if (pending.empty()) return;
    planned = plan(cells, pending);
  }
  const auto& [function, inputs, kept, sources] = *planned;
  std::vector<Array> arguments;
  std::vector<ElementsPtr> values;
  arguments.reserve(inputs.size());
  values.reserve(inputs.size() + kept.size());
  for (const CellPtr& input : inputs) {
    arguments.push_back(*input->value);
    values.push_back(input->value);
  }
  lock.unlock();

  if (!function->results().empty()) {
    for (Array& result : cached_program(*function)->run(arguments)) {
      values.push_back(as_value(std::move(result)));
    }
  }

  lock.lock();
  for (std::size_t i = 0; i < kept.size(); ++i) {
    if (!is_pending(*kept[i])) continue;  // Another thread was quicker.
    kept[i]->value = values[sources[i]];
    if (sources[i] < inputs.size()) kept[i]->source = inputs[sources[i]]->source;
  }
  drop_history(inputs);
}

Array elements_of(const Tensor& x, Where where) {
  evaluate({x}, where);
  auto lock = lock_history();
  const Cell& cell = *cell_of(x);
  if (!is_pending(cell)) return shared_value(cell);
  const auto wide = std::make_shared<Cell>(cell.type);
  wide->step = cell.step;
  lock.unlock();
  compute({wide});
  return shared_value(*wide);
}

}  // namespace tensor

void evaluate(const std::vector<Tensor>& tensors, Where where) {
  for (const Tensor& x : tensors) tensor::assigned(x, "", "what is read", where);
  tensor::Cells cells = tensor::cells_of(tensors);
  for (const tensor::CellPtr& cell : cells) {
    require_not_escaped(*cell, where);
    if (cell->trace == nullptr) continue;
    tensor::fail_at(where,
                    "a tensor that {} is tracing has no value to read; return it from the "
                    "function and read it outside, or branch on it with cond or select",
                    cell->trace->kind);
  }
  std::erase_if(cells, [](const tensor::CellPtr& cell) { return cell->recipe != nullptr; });
  tensor::compute(cells);
}

}  // namespace plait
