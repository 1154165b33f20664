#include "tensor/transforms/trace.hpp"

#include <algorithm>

#include "ir/build.hpp"
#include "rewrite/instantiate.hpp"
#include "tensor/lazy/linker.hpp"
#include "tensor/lazy/narrow.hpp"
#include "tensor/lazy/read.hpp"
#include "tensor/transforms/dependence.hpp"
#include "transform/places/places.hpp"

namespace plait::tensor {
namespace {

Tracer*& current_tracer() {
  thread_local Tracer* tracer = nullptr;
  return tracer;
}

const TracePtr& inner_of(const TracePtr& a, const TracePtr& b) {
  return a == nullptr || (b != nullptr && b->id > a->id) ? b : a;
}

/// The innermost trace that the results of `step` depend on.
TracePtr trace_of(const Application& step) {
  TracePtr trace;
  for (const CellPtr& operand : step.operands) trace = inner_of(trace, operand->trace);
  const Tracer* tracer = Tracer::innermost();
  if (tracer == nullptr || trace == tracer->trace()) return trace;
  if (tracer->keeps_all() || !step.body->effects().binders.empty()) return tracer->trace();
  return inner_of(trace, owner_of(*step.body));
}

void attach(const std::shared_ptr<Application>& step, const Cells& results) {
  for (int index = 0; index < std::ssize(results); ++index) {
    results[index]->step = step;
    results[index]->index = index;
  }
  if (results.size() > 1) step->results.assign(results.begin(), results.end());
}

bool has_dynamic_extent(const CellPtr& cell) { return !ir::static_extents(cell->type.shape); }

/// Outside a trace every extent is a number, so results whose extents depend on data cannot wait.
std::vector<Tensor> run_at_once(const Application& step, const Cells& results,
                                const std::vector<Names>& names) {
  compute(results);
  std::vector<Array> values;
  for (const CellPtr& cell : results) values.push_back(cell->value->copy());
  const auto computed = std::make_shared<Application>(step.body, step.operands);
  computed->generic = true;
  computed->hidden = step.hidden;
  std::vector<Tensor> tensors =
      hold_results(computed, std::move(values), names, vanishings_of(results));
  mark_siblings(tensors, siblings_used(*step.body));
  return tensors;
}

}  // namespace

Tracer::Tracer(std::string_view kind, Where where, Keeps keeps, Runs runs)
    : trace_(std::make_shared<Trace>()),
      outer_(std::exchange(current_tracer(), this)),
      keeps_all_(keeps == Keeps::all || (outer_ != nullptr && outer_->keeps_all_)),
      runs_(runs),
      where_(where) {
  trace_->kind = kind;
}

Tracer::~Tracer() {
  trace_->open = false;
  current_tracer() = outer_;
}

Tracer* Tracer::innermost() { return current_tracer(); }

sym::Symbol Tracer::new_extent(const Axis& axis, std::int64_t likely) {
  return *trace_->symbols.insert(sym::Symbol::extent(std::string(axis.name()), likely)).first;
}

Tensor Tracer::parameter(ir::Type type, Names names) {
  parameters_.push_back(std::make_shared<Cell>(std::move(type), trace_));
  return hold(parameters_.back(), std::move(names));
}

std::vector<Tensor> Tracer::parameters_like(const std::vector<Tensor>& tensors) {
  std::vector<Tensor> parameters;
  parameters.reserve(tensors.size());
  for (const Tensor& x : tensors) parameters.push_back(parameter(type_of(x), x.axes()));
  return parameters;
}

std::pair<Tensor, std::uint64_t> Tracer::use_call_keys() {
  if (!takes_call_keys()) call_keys_ = parameter({DType::u64, {2}}, {});
  return {call_keys_, key_uses_++};
}

void Tracer::note_vanishing_asked() {
  for (Tracer* tracer = innermost(); tracer != nullptr; tracer = tracer->outer_) {
    tracer->was_vanishing_asked_ = true;
  }
}

void Tracer::adopt_binders(const CellPtr& cell) {
  const std::vector<ir::NodePtr>& binders = cell->step->body->effects().binders;
  for (const ir::NodePtr& binder : binders) {
    for (const sym::Symbol& symbol : symbols_bound_by(*binder)) trace_->symbols.insert(symbol);
  }
  if (!binders.empty()) binders_.push_back(cell);
}

Closure Tracer::close(const std::vector<Tensor>& results, bool take_constants) {
  for (const Tensor& result : results) assigned(result, trace_->kind, "a result", where_);
  const Cells cells = cells_of(results);
  for (const CellPtr& cell : cells) require_not_escaped(*cell, where_);
  std::vector<Names> names;
  names.reserve(results.size());
  for (const Tensor& result : results) names.push_back(result.axes());

  const auto is_inside = [&](const Cell& cell) {
    if (cell.trace != nullptr) return cell.trace == trace_;
    return take_constants && cell.id > trace_->id && cell.value == nullptr;
  };
  const auto lock = lock_history();
  Linker linker;
  linker.values_of(parameters_);
  Lineage hidden;
  for (const CellPtr& cell : upstream(ir::joined(binders_, cells), is_inside)) {
    linker.add(cell);
    hidden.add(cell->step->hidden);
    if (cell->trace == nullptr) hidden.add(cell);
  }
  ir::Function function = linker.function(linker.values_of(cells));
  const Cells& inputs = linker.inputs();
  return {std::move(function), Cells(inputs.begin() + std::ssize(parameters_), inputs.end()),
          std::move(names), std::move(hidden)};
}

TracePtr owner_of(const sym::Symbol& symbol) {
  for (const Tracer* tracer = current_tracer(); tracer != nullptr; tracer = tracer->outer()) {
    TracePtr trace = tracer->trace();
    if (trace->has_every_symbol || trace->symbols.contains(symbol)) return trace;
  }
  return nullptr;
}

TracePtr owner_of(const ir::Function& f) {
  TracePtr owner;
  for (const ir::NodePtr& node : f.nodes()) {
    for (const sym::Symbol& symbol : symbols_of(*node)) owner = inner_of(owner, owner_of(symbol));
  }
  return owner;
}

void require_not_escaped(const Cell& cell, Where where) {
  if (cell.trace == nullptr || cell.trace->open) return;
  fail_at(where,
          "a tensor has escaped from the {} that traced it; return it from the function instead",
          cell.trace->kind);
}

std::shared_ptr<const ir::Function> build_function(const std::vector<ir::Type>& parameters,
                                                   const Builder& build) {
  Values values;
  values.reserve(parameters.size());
  for (const ir::Type& type : parameters) values.push_back(ir::make(ir::Parameter{type}));
  ir::Effects effects;
  Values results = build(values, effects);
  return std::make_shared<const ir::Function>(std::move(values), std::move(results),
                                              std::move(effects));
}

std::vector<Tensor> record(Cells operands, std::vector<Names> names, Where where,
                           const Builder& build, Lineage hidden) {
  std::vector<ir::Type> types;
  for (const CellPtr& operand : operands) {
    require_not_escaped(*operand, where);
    types.push_back(operand->type);
  }
  const ir::OriginScope scope(origin_of(where));
  const auto step =
      std::make_shared<Application>(build_function(types, build), std::move(operands));
  step->hidden = std::move(hidden);

  const TracePtr trace = trace_of(*step);
  const transform::Vanishings vanishings =
      transform::vanishing_results(*step->body, vanishings_of(step->operands));
  Cells cells;
  for (const ir::Value& result : step->body->results()) {
    cells.push_back(std::make_shared<Cell>(result.type(), trace));
    cells.back()->vanishing = vanishings[cells.size() - 1];
  }
  attach(step, cells);
  if (trace == nullptr && cells.size() == 1) cells.front()->recipe = recipe_of_view(*step);
  if (trace == nullptr && std::ranges::any_of(cells, has_dynamic_extent)) {
    return run_at_once(*step, cells, names);
  }
  Tracer* tracer = Tracer::innermost();
  if (tracer != nullptr && !cells.empty()) tracer->adopt_binders(cells.front());

  std::vector<Tensor> results;
  results.reserve(cells.size());
  for (std::size_t i = 0; i < cells.size(); ++i) {
    results.push_back(hold(cells[i], std::move(names.at(i))));
  }
  mark_siblings(results, siblings_used(*step->body));
  if (tracer == nullptr && transform::involves_ranks(*step->body)) {
    // Every rank must run the same program at this point, whatever each has read or will read.
    compute(step->operands);
    compute(cells);
  }
  return results;
}

std::vector<Tensor> record_call(const ir::Function& f, Cells operands, std::vector<Names> names,
                                Where where, Lineage hidden) {
  const auto call = [&](const Values& arguments, ir::Effects& effects) {
    return rewrite::instantiate(f, arguments, effects);
  };
  return record(std::move(operands), std::move(names), where, call, std::move(hidden));
}

std::vector<Tensor> hold_results(const std::shared_ptr<Application>& step,
                                 std::vector<Array> values, const std::vector<Names>& names,
                                 const transform::Vanishings& vanishings) {
  Cells cells;
  std::vector<Tensor> results;
  for (Array& value : values) {
    cells.push_back(std::make_shared<Cell>(ir::Type{value.dtype(), ir::to_shape(value.shape())}));
    cells.back()->value = as_value(std::move(value));
    cells.back()->vanishing = vanishings[results.size()];
    results.push_back(hold(cells.back(), names[results.size()]));
  }
  attach(step, cells);
  return results;
}

}  // namespace plait::tensor
