// The transforms of traced functions: each hands a closure to the graph's own transform.

#include <plait/tracing.hpp>

#include <algorithm>

#include "ir/build.hpp"
#include "rewrite/instantiate.hpp"
#include "tensor/transforms/dependence.hpp"
#include "tensor/transforms/derivative.hpp"
#include "tensor/transforms/trace.hpp"
#include "transform/autodiff/differentiate.hpp"
#include "transform/autodiff/structural_zero.hpp"
#include "transform/vmap/vmap.hpp"

namespace plait::detail {
namespace {

using ir::joined;
using tensor::Cells;
using tensor::cells_of;
using tensor::Closure;
using tensor::Values;

Cells operands_of(const FlatCall& call, const Closure& closure) {
  return joined(cells_of(call.arguments.tensors()), closure.captured);
}

Closure trace_for_derivative(std::string_view kind, FlatCall& call, Where where) {
  Closure closure = tensor::trace_call(kind, call, where);
  tensor::mark_differentiated(cells_of(call.arguments.tensors()));
  return closure;
}

/// The first `count` tensors, and the rest.
std::pair<Tensors, Tensors> split_at(const Tensors& tensors, std::size_t count) {
  const auto middle = tensors.begin() + static_cast<std::ptrdiff_t>(count);
  return {{tensors.begin(), middle}, {middle, tensors.end()}};
}

/// The tangents or cotangents that need work done for them.
struct Seeds {
  std::vector<int> positions;
  Cells cells;
  /// Those left out for being `zeros`, and what else was built into the function.
  tensor::Lineage hidden;
};

bool is_zeros(const tensor::Cell& cell) {
  const auto lock = tensor::lock_history();
  return cell.step != nullptr && cell.step->operands.empty() &&
         transform::is_structural_zero(cell.step->body->results()[cell.index]);
}

Seeds seeds_of(std::string_view role, const Tensors& changes, const Tensors& values, Where where) {
  Seeds seeds;
  for (int i = 0; i < std::ssize(values); ++i) {
    const Tensor aligned = tensor::align_change(role, changes[i], values[i], where);
    if (is_zeros(*tensor::cell_of(changes[i]))) {
      seeds.hidden.add(tensor::cell_of(changes[i]));
    } else {
      seeds.positions.push_back(i);
      seeds.cells.push_back(tensor::cell_of(aligned));
    }
  }
  return seeds;
}

}  // namespace

void FlatCall::require_assigned(std::string_view transform, Where where) const {
  if (std::ranges::all_of(arguments.pointers(), [](auto* x) { return x->state() != nullptr; })) {
    return;
  }
  for (const auto& [path, x] : named_arguments()) {
    const std::size_t dot = path.find('.');
    const std::string field =
        dot == std::string::npos ? "" : fmt::format("\"{}\" of ", path.substr(dot + 1));
    tensor::assigned(x, transform, fmt::format("{}argument {}", field, path.substr(0, dot)), where);
  }
}

std::pair<Tensors, Tensors> jvp(FlatCall& call, const Tensors& tangents, Where where) {
  call.require_assigned("jvp", where);
  Seeds seeds = seeds_of("jvp: the tangent", tangents, call.arguments.tensors(), where);
  const Closure closure = trace_for_derivative("jvp", call, where);
  seeds.hidden.add(closure.hidden);
  const Tensors results = record_call(transform::jvp(closure.function, seeds.positions),
                                      joined(operands_of(call, closure), seeds.cells),
                                      joined(closure.names, closure.names), where, seeds.hidden);
  return split_at(results, closure.names.size());
}

struct Pullback::State {
  ir::Function function;
  Cells operands;
  std::vector<tensor::Names> names;
  Tensors values;
  tensor::Lineage hidden;
  Where where;
};

Pullback::Pullback(FlatCall& call, Where where) {
  const Closure closure = trace_for_derivative("vjp", call, where);
  const Cells operands = operands_of(call, closure);
  state_ = std::make_shared<const State>(
      State{closure.function, operands, tensor::names_of(call.arguments.tensors()),
            record_call(closure.function, operands, closure.names, where, closure.hidden),
            closure.hidden, where});
}

const Tensors& Pullback::values() const { return state_->values; }

Tensors Pullback::operator()(const Tensors& cotangents) const {
  const auto& [function, operands, names, values, hidden, where] = *state_;
  Seeds seeds = seeds_of("vjp: the cotangent", cotangents, values, where);
  seeds.hidden.add(hidden);
  const ir::Function both =
      transform::vjp(function, ir::axis_range(0, static_cast<int>(names.size())), seeds.positions);
  const Values gradients(both.results().begin() + std::ssize(values), both.results().end());
  return record_call({both.parameters(), gradients, both.effects()}, joined(operands, seeds.cells),
                     names, where, seeds.hidden);
}

std::pair<Tensors, Tensors> value_and_grad(FlatCall& call, Where where) {
  const Closure closure = trace_for_derivative("grad", call, where);
  if (closure.names.empty()) tensor::fail_at(where, "grad: the function gives no tensor");
  tensor::require_loss("grad", closure.function.results()[0].type(), closure.names[0], where);
  const std::vector<tensor::Names> names = tensor::names_of(call.arguments.tensors());
  const std::vector<int> inputs = ir::axis_range(0, static_cast<int>(names.size()));
  const Tensors results =
      record_call(transform::value_and_grad(closure.function, inputs), operands_of(call, closure),
                  joined(closure.names, names), where, closure.hidden);
  return split_at(results, closure.names.size());
}

namespace {

/// Runs `call` on arguments that lack `axis`.
Closure trace_example(FlatCall& call, Axis axis, Where where) {
  using tensor::Tracer;
  Tracer tracer("vmap", where, Tracer::Keeps::dependent, Tracer::Runs::repeatedly);
  Tensors parameters;
  for (const Tensor& x : call.arguments.tensors()) {
    ir::Type type = tensor::type_of(x);
    tensor::Names names = x.axes();
    if (x.has(axis)) {
      type.shape.erase(type.shape.begin() + tensor::position_of("vmap", x, axis, where));
      std::erase(names, axis);
    }
    parameters.push_back(tracer.parameter(std::move(type), std::move(names)));
  }
  tensor::inherit_vanishing(parameters, call.arguments.tensors());
  const Tensors results = call.invoke(parameters);
  tensor::inherit_differentiated(call.arguments.tensors(), parameters);
  for (const Tensor& result : results) {
    if (!result.has(axis) && std::ssize(result.axes()) == result.rank()) continue;
    tensor::fail_at(where, "vmap: the result {} cannot get the axis \"{}\": it {}",
                    tensor::shape_text(result), axis.name(),
                    result.has(axis) ? "has it already" : "is positional");
  }
  return tracer.close(results);
}

}  // namespace

Tensors vmap(FlatCall& call, Axis axis, Where where) {
  call.require_assigned("vmap", where);
  const Tensors arguments = call.arguments.tensors();
  std::vector<int> mapped;
  for (int i = 0; i < std::ssize(arguments); ++i) {
    if (!arguments[i].has(axis)) continue;
    mapped.push_back(i);
    tensor::require_same_extent("vmap", axis, arguments[mapped.front()], arguments[i], where);
  }
  if (mapped.empty()) tensor::fail_at(where, "vmap: no argument has the axis \"{}\"", axis.name());

  Closure closure = trace_example(call, axis, where);
  for (tensor::Names& names : closure.names) names.insert(names.begin(), axis);
  const auto build = [&](Values values, ir::Effects& effects) {
    for (const int i : mapped) {
      values[i] =
          ir::move_axis(values[i], tensor::position_of("vmap", arguments[i], axis, where), 0);
    }
    const ir::Expr extent = values[mapped.front()].shape()[0];
    return rewrite::instantiate(transform::vmap(closure.function, mapped, extent), values, effects);
  };
  return record(operands_of(call, closure), closure.names, where, build, closure.hidden);
}

Size count_operations(FlatCall& call) {
  tensor::Tracer tracer("operation_count", Where());
  const Tensors results = call.invoke(tracer.parameters_like(call.arguments.tensors()));
  return tensor::to_size(ir::operation_count(tracer.close(results, true).function));
}

}  // namespace plait::detail
