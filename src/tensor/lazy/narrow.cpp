#include "tensor/lazy/narrow.hpp"

#include <algorithm>

#include "ir/build.hpp"
#include "rewrite/instantiate.hpp"
#include "tensor/structure.hpp"

namespace plait::tensor {
namespace {

std::shared_ptr<const Recipe> make_recipe(ir::Function function, Cells parts) {
  std::string key = structure_of(function).key;
  return std::make_shared<const Recipe>(
      Recipe{std::move(function), std::move(parts), std::move(key)});
}

Values parameters_for(const Cells& parts) {
  Values parameters;
  parameters.reserve(parts.size());
  for (const CellPtr& part : parts) parameters.push_back(ir::parameter("", part->type));
  return parameters;
}

bool only_moves_elements(const ir::Function& f) {
  const auto moves = [](const ir::NodePtr& node) {
    return symbols_of(*node).empty() && (is_view(node->op()) || node->as<ir::Concat>() != nullptr ||
                                         node->as<ir::Parameter>() != nullptr);
  };
  return f.effects().checks.empty() && std::ranges::all_of(f.nodes(), moves);
}

}  // namespace

ir::Value Recipe::applied_to(const Values& values) const {
  ir::Effects none;
  return rewrite::splice(function, values, none).front();
}

Tensor narrow_tensor(std::vector<Array> parts, Where where,
                     const std::function<ir::Value(const Values&)>& build) {
  const ir::OriginScope scope(origin_of(where));
  Cells cells;
  for (Array& part : parts) cells.push_back(cell_of(own(std::move(part))));
  const Values parameters = parameters_for(cells);
  const auto body = std::make_shared<const ir::Function>(parameters, Values{build(parameters)});
  const auto cell = std::make_shared<Cell>(body->results().front().type());
  cell->step = std::make_shared<const Application>(body, cells);
  cell->recipe = make_recipe(*body, std::move(cells));
  return hold(cell, {});
}

std::shared_ptr<const Recipe> recipe_of_view(const Application& step) {
  const auto is_narrow = [](const CellPtr& cell) { return cell->recipe != nullptr; };
  if (step.operands.empty() || !std::ranges::all_of(step.operands, is_narrow) ||
      !only_moves_elements(*step.body)) {
    return nullptr;
  }
  Cells parts;
  Values parameters;
  Values operands;
  for (const CellPtr& operand : step.operands) {
    const Values of_parts = parameters_for(operand->recipe->parts);
    operands.push_back(operand->recipe->applied_to(of_parts));
    parameters = ir::joined(parameters, of_parts);
    parts = ir::joined(parts, operand->recipe->parts);
  }
  ir::Effects none;
  return make_recipe({parameters, rewrite::splice(*step.body, operands, none)}, std::move(parts));
}

NarrowArguments::NarrowArguments(const ir::Function& f, const Cells& arguments)
    : argument_count_(static_cast<int>(arguments.size())) {
  for (int i = 0; i < argument_count_; ++i) {
    if (arguments[i]->recipe != nullptr && f.parameters()[i].shape() == arguments[i]->type.shape) {
      narrow_.push_back({i, arguments[i]->recipe});
    }
  }
}

std::string NarrowArguments::key() const {
  std::string key;
  for (const auto& [position, recipe] : narrow_) {
    key += fmt::format("{},{}:", position, recipe->key.size());
    key += recipe->key;
  }
  return key;
}

std::shared_ptr<const ir::Function> NarrowArguments::taking_parts(
    std::shared_ptr<const ir::Function> f) const {
  if (narrow_.empty()) return f;
  Values parameters = f->parameters();
  Values arguments = parameters;
  for (const auto& [position, recipe] : narrow_) {
    const Values parts = parameters_for(recipe->parts);
    arguments[position] = recipe->applied_to(parts);
    parameters[position] = parts.front();
    parameters.insert(parameters.end(), parts.begin() + 1, parts.end());
  }
  ir::Effects effects;
  Values results = rewrite::splice(*f, arguments, effects);
  return std::make_shared<const ir::Function>(std::move(parameters), std::move(results),
                                              std::move(effects));
}

std::optional<Cells> NarrowArguments::with_parts(const Cells& arguments) const {
  if (narrow_.empty()) return std::nullopt;
  Cells cells = arguments;
  for (const auto& [position, recipe] : narrow_) {
    cells[position] = recipe->parts.front();
    cells.insert(cells.end(), recipe->parts.begin() + 1, recipe->parts.end());
  }
  return cells;
}

std::vector<int> NarrowArguments::positions_of_parts() const {
  std::vector<int> positions;
  int next = argument_count_;
  for (const auto& [position, recipe] : narrow_) {
    positions.push_back(position);
    for (std::size_t i = 1; i < recipe->parts.size(); ++i) positions.push_back(next++);
  }
  return positions;
}

}  // namespace plait::tensor
