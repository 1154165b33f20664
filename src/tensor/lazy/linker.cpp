#include "tensor/lazy/linker.hpp"

#include "ir/build.hpp"
#include "rewrite/instantiate.hpp"

namespace plait::tensor {

void Linker::add(const CellPtr& cell) {
  const Application& step = *cell->step;
  ir::Value value;
  if (step.results.empty()) {
    value = results_of(step).front();
  } else {
    if (!results_.contains(&step)) results_.emplace(&step, results_of(step));
    value = results_.at(&step)[cell->index];
  }
  // An extent that depends on data is a symbol in the body, and a number in a computed cell.
  values_.emplace(cell.get(), ir::reshape(value, cell->type.shape));
}

void Linker::add(const Cells& cells) {
  for (const CellPtr& cell : cells) add(cell);
}

ir::Value& Linker::value_of(const CellPtr& cell) {
  const auto [place, is_new] = values_.try_emplace(cell.get());
  if (is_new) {
    place->second = ir::parameter("", cell->type);
    inputs_.push_back(cell);
    parameters_.push_back(place->second);
  }
  return place->second;
}

Values Linker::values_of(const Cells& cells) {
  Values values;
  values.reserve(cells.size());
  for (const CellPtr& cell : cells) values.push_back(value_of(cell));
  return values;
}

ir::Function Linker::function(Values results) const {
  return {parameters_, std::move(results), effects_};
}

Values Linker::results_of(const Application& step) {
  const Values arguments = values_of(step.operands);
  return step.generic ? rewrite::instantiate(*step.body, arguments, effects_)
                      : rewrite::splice(*step.body, arguments, effects_);
}

}  // namespace plait::tensor
