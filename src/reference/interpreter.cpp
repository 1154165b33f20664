#include "reference/interpreter.hpp"

#include <algorithm>
#include <unordered_map>

#include "base/error.hpp"
#include "base/float_mode.hpp"
#include "base/overloaded.hpp"
#include "base/text.hpp"
#include "ir/arguments.hpp"
#include "ir/composite.hpp"
#include "ir/compute_type.hpp"
#include "reference/control.hpp"
#include "reference/primitives.hpp"

namespace plait::reference {
namespace {

void enforce(const ir::Check& check, const sym::Values& values) {
  if (!check.holds(values)) throw Error(check.failure(values));
}

/// Enforces the checks whose symbols all have values, and gives the others.
std::vector<ir::Check> enforce_ready(const std::vector<ir::Check>& checks,
                                     const sym::Values& values) {
  const auto has_value = [&](const sym::Symbol& symbol) { return values.contains(symbol); };
  std::vector<ir::Check> waiting;
  for (const ir::Check& check : checks) {
    if (std::ranges::all_of(check.symbols(), has_value)) {
      enforce(check, values);
    } else {
      waiting.push_back(check);
    }
  }
  return waiting;
}

/// The arrays that nodes have computed, each kept until its last use.
class LiveArrays {
 public:
  explicit LiveArrays(const ir::Function& function) {
    for (const ir::NodePtr& node : function.nodes()) {
      for (const ir::Value& operand : node->operands()) ++uses_[operand];
    }
    for (const ir::Value& result : function.results()) ++uses_[result];
  }

  void define(const std::vector<ir::Value>& values, const std::vector<Array>& arrays) {
    for (std::size_t i = 0; i < values.size(); ++i) {
      if (uses_.contains(values[i])) arrays_[values[i]] = arrays.at(i);
    }
  }

  std::vector<Array> use(const std::vector<ir::Value>& values) {
    std::vector<Array> used;
    for (const ir::Value& value : values) {
      const auto found = arrays_.find(value);
      if (found == arrays_.end()) fail("a function uses a parameter that is not its own");
      used.push_back(found->second);
      if (--uses_[value] == 0) arrays_.erase(found);
    }
    return used;
  }

 private:
  std::unordered_map<ir::Value, std::size_t> uses_;
  std::unordered_map<ir::Value, Array> arrays_;
};

/// Gives the node's result for operands in its compute type.
Array compute_in_own_type(const ir::Node& node, const std::vector<Array>& operands,
                          const sym::Values& values) {
  const ir::Region explicit_casts = ir::trace_region(
      ir::types_of(node.operands()), [&](const std::vector<ir::Value>& parameters) {
        return std::vector{ir::with_explicit_casts(node.op(), parameters)};
      });
  return run_region(*explicit_casts, operands, values).front();
}

void require_operands(const ir::Node& node, const std::vector<Array>& operands,
                      const sym::Values& values) {
  const std::string_view name = ir::name_of(node.op());
  if (operands.size() != node.operands().size()) {
    fail("{}{}: expected {} operands, but got {}", message_prefix(node.origin()), name,
         node.operands().size(), operands.size());
  }
  for (std::size_t i = 0; i < operands.size(); ++i) {
    const ir::Type& type = node.operands()[i].type();
    const Array& operand = operands[i];
    if (operand.dtype() != type.dtype || operand.shape() != ir::evaluate(type.shape, values)) {
      fail("{}{}: expected operand {} to be {}, but got {}{}", message_prefix(node.origin()), name,
           i, to_string(type), to_string(operand.dtype()), bracketed(operand.shape()));
    }
  }
}

void bind_extent(const sym::Symbol& symbol, std::int64_t value, const Origin& origin,
                 sym::Values& values) {
  const auto [lowest, highest] = symbol.bounds();
  if (value < lowest || value > highest) throw Error(ir::out_of_bounds_text(origin, symbol, value));
  values[symbol] = value;
}

}  // namespace

std::vector<Array> run_region(const ir::Function& function, const std::vector<Array>& arguments,
                              sym::Values values) {
  std::vector<ir::Check> waiting = enforce_ready(function.effects().checks, values);
  LiveArrays live(function);
  live.define(function.parameters(), arguments);
  for (const ir::NodePtr& node : function.nodes()) {
    if (node->as<ir::Parameter>() != nullptr) continue;
    const std::size_t bound = values.size();
    live.define(ir::results_of(node), interpret(*node, live.use(node->operands()), values));
    if (values.size() > bound) waiting = enforce_ready(waiting, values);
  }
  for (const ir::Check& check : waiting) enforce(check, values);
  return live.use(function.results());
}

std::vector<Array> interpret(const ir::Function& function, const std::vector<Array>& arguments) {
  const DefaultFloatMode mode;
  std::vector<Array> results =
      run_region(function, arguments, ir::bind_arguments(function.parameters(), arguments));
  for (Array& result : results) result = result.copy();
  return results;
}

std::vector<Array> interpret(const ir::Node& node, const std::vector<Array>& operands,
                             sym::Values& values) {
  require_operands(node, operands, values);
  for (const ir::Check& check : node.checks()) enforce(check, values);

  if (ir::fixed_compute_type(node.op())) return {compute_in_own_type(node, operands, values)};
  return std::visit(
      Overloaded{
          [](const ir::Parameter&) -> Arrays { fail("a parameter has no value of its own"); },
          [](const ir::Weight&) -> Arrays { fail("a weight has no value until it is prepared"); },
          [](const ir::Constant& op) { return Arrays{op.value}; },
          [&](const ir::ToExtent& op) {
            bind_extent(op.symbol, element(operands[0], 0).to_integer(), node.origin(), values);
            return operands;
          },
          [&](const ir::Composite& op) { return run_region(*op.body, operands, values); },
          [&](const ir::Decomposable auto&) {
            return run_region(*decomposition_of(node), operands, values);
          },
          [&](const ir::If& op) { return run(op, node, operands, values); },
          [&](const ir::While& op) { return run(op, node, operands, values); },
          [&](const ir::Scan& op) { return run(op, node, operands, values); },
          [&](const ir::Custom&) { return run_custom(node, operands, values); },
          [&](const auto& op) {
            const ir::Type& type = node.types().front();
            Array result = Array::allocate(type.dtype, ir::evaluate(type.shape, values));
            if (result.size() > 0 || node.as<ir::Scatter>() != nullptr) {
              compute(op, {operands, values, node.origin()}, result);
            }
            return Arrays{result};
          },
      },
      node.op());
}

}  // namespace plait::reference
