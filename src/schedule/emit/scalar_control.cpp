// A region is copied onto the values that it captures, so that the evaluator can read those as any
// kernel does. Only carried values and the results of branches are variables.

#include "schedule/emit/scalar_control.hpp"

#include "ir/build.hpp"
#include "ir/control/control.hpp"
#include "schedule/emit/evaluator.hpp"
#include "schedule/emit/iterations.hpp"

namespace plait::schedule {
namespace {

using Registers = std::vector<Register>;

Register only_element(Evaluator& evaluator, const Value& value) {
  return evaluator.evaluate(value, Index(value.rank(), 0));
}

class ScalarEmitter {
 public:
  explicit ScalarEmitter(KernelWriter& writer) : writer_(writer), builder_(writer.builder) {}

  /// Gives the results, but for those that a scan stacks: it stores them.
  Registers emit(const ir::NodePtr& node, Evaluator& evaluator) {
    const auto* branches = node->as<ir::If>();
    return branches != nullptr ? emit_branches(*branches, node->operands(), evaluator)
                               : emit_loop(node, evaluator);
  }

 private:
  Registers emit_branches(const ir::If& op, const std::vector<Value>& operands,
                          Evaluator& evaluator) {
    Registers results;
    results.reserve(op.types.size());
    for (const ir::Type& type : op.types) {
      results.push_back(builder_.variable(builder_.literal(traits(type.dtype).zero)));
    }
    const auto take = [&](const ir::Function& branch) {
      assign(results, emit_region(branch, ir::rest_of(operands, 1), evaluator));
    };
    builder_.when(
        only_element(evaluator, operands[0]), [&] { take(*op.then_branch); },
        [&] { take(*op.else_branch); });
    return results;
  }

  Registers emit_loop(const ir::NodePtr& node, Evaluator& evaluator) {
    Registers carried(ir::carried_count(node->op()));
    for (std::size_t i = 0; i < carried.size(); ++i) {
      carried[i] = builder_.variable(only_element(evaluator, node->operands()[i]));
    }
    for_each_iteration(
        builder_, *node, [&] { return carried.front(); },
        [&](const Expr& position) { emit_trip(node, carried, position, evaluator); });
    return carried;
  }

  void emit_trip(const ir::NodePtr& node, const Registers& carried, const Expr& position,
                 Evaluator evaluator) {
    std::vector<Value> arguments = node->operands();
    for (int i = 0; i < ir::first_captured(node->op()); ++i) {
      Value& x = arguments[i];
      if (i < std::ssize(carried)) {
        x = ir::parameter("", x.type());
        // A copy, so that all carried values change at once.
        evaluator.define(x, builder_.variable(carried[i]));
      } else {
        x = reshape(slice(x, 0, position, 1), ir::rest_of(x.shape(), 1));
      }
    }
    const Registers next =
        emit_region(*regions_of(node->op()).front().second, arguments, std::move(evaluator));
    assign(carried, next);
    for (int i = static_cast<int>(carried.size()); i < std::ssize(next); ++i) {
      const Index index = ir::joined({position}, Index(node->types()[i].rank() - 1, 0));
      builder_.store(writer_.address_of({node, i}, index), next[i]);
    }
  }

  Registers emit_region(const ir::Function& region, const std::vector<Value>& arguments,
                        Evaluator evaluator) {
    std::unordered_map<Value, Value> copies;
    for (std::size_t i = 0; i < arguments.size(); ++i) {
      copies[region.parameters()[i]] = arguments[i];
    }
    for (const ir::NodePtr& original : region.nodes()) {
      if (original->as<ir::Parameter>() != nullptr) continue;
      std::vector<Value> operands = original->operands();
      for (Value& operand : operands) operand = copies.at(operand);
      const ir::NodePtr node = with_operands(original, std::move(operands));
      for (const Value& result : results_of(node)) copies[{original, result.index}] = result;
      emit_node(node, evaluator);
    }
    Registers results;
    results.reserve(region.results().size());
    for (const Value& x : region.results())
      results.push_back(only_element(evaluator, copies.at(x)));
    return results;
  }

  /// In order, so that evaluating never recurses far. A table waits for its reader.
  void emit_node(const ir::NodePtr& node, Evaluator& evaluator) {
    if (is_control_flow(node->op())) {
      const Registers results = emit(node, evaluator);
      for (const Value& result : results_of(node)) evaluator.define(result, results[result.index]);
    } else if (node->types().front().elements() == 1) {
      only_element(evaluator, {node, 0});
    }
  }

  void assign(const Registers& variables, const Registers& values) {
    for (std::size_t i = 0; i < variables.size(); ++i) builder_.assign(variables[i], values[i]);
  }

  KernelWriter& writer_;
  loop::Builder& builder_;
};

}  // namespace

Expr emit_scalar_control(KernelWriter& writer) {
  const ir::NodePtr& node = writer.kernel.root.node;
  Evaluator evaluator(writer);
  const Registers results = ScalarEmitter(writer).emit(node, evaluator);
  for (int i = 0; i < std::ssize(results); ++i) {
    writer.builder.store(writer.address_of({node, i}, Index(node->types()[i].rank(), 0)),
                         results[i]);
  }
  return 1;
}

}  // namespace plait::schedule
