#include "ir/control/control.hpp"

#include <plait/control.hpp>

#include <algorithm>
#include <array>

#include "base/shape_mismatch.hpp"
#include "tensor/construct.hpp"
#include "tensor/transforms/derivative.hpp"

namespace plait::detail {
namespace {

using ir::joined;
using tensor::Closure;
using tensor::Construct;
using tensor::Names;
using tensor::Site;
using tensor::Subject;
using tensor::Tracer;
using tensor::Values;

struct TracedBranch {
  FlatTree result;
  /// Unset if the branch does not fit the extents at hand. Taking it then gives `error`.
  std::optional<Closure> closure;
  std::string error;
};

TracedBranch trace_branch(const Site& site, std::string_view role, const FlatBranch& branch) {
  try {
    Tracer tracer(site.op, site.where, Tracer::Keeps::all);
    FlatTree result = branch();
    Closure closure = tracer.close(tensors_of(site, {role, result}));
    return {std::move(result), std::move(closure), {}};
  } catch (const ShapeMismatch& error) {
    return {{}, std::nullopt, error.what()};
  }
}

/// The types of the results of `f`, for a branch that fails in its place.
std::vector<ir::Type> stand_in_types(const ir::Function& f) {
  sym::Substitution emptied;
  for (const sym::Symbol& symbol : inner_symbols(f)) emptied[symbol] = 0;
  std::vector<ir::Type> types = types_of(f.results());
  for (ir::Type& type : types) {
    for (ir::Expr& extent : type.shape) extent = substitute(extent, emptied);
  }
  return types;
}

/// The traces of a loop's body.
class LoopTrace {
 public:
  LoopTrace(const Site& site, const Subject& initial)
      : site_(site), initial_(initial), tensors_(tensors_of(site, initial)) {}

  [[nodiscard]] const Tensors& initial() const { return tensors_; }

  /// Stand-ins for the carried values, which are the first of `values`.
  Tensors start(Tracer& tracer, const Values& values) const {
    Tensors carried;
    carried.reserve(tensors_.size());
    for (const Tensor& first : tensors_) {
      const ir::Type& type = values[carried.size()].type();
      for (int axis = 0; axis < type.rank(); ++axis) {
        const std::optional<sym::Symbol> symbol = type.shape[axis].symbol();
        if (symbol && type.shape[axis] != tensor::type_of(first).shape[axis]) tracer.adopt(*symbol);
      }
      carried.push_back(tracer.parameter(type, first.axes()));
    }
    return carried;
  }

  /// The tensors of `next`, with their axes in the first order.
  [[nodiscard]] Tensors lined_up(const Subject& next) const {
    Tensors tensors;
    tensors.reserve(next.size());
    for (const ir::AxisList& order : match_trees(site_, initial_, next)) {
      const std::size_t i = tensors.size();
      tensors.push_back(std::ranges::is_sorted(order)
                            ? next[i]
                            : permute(next[i], tensors_[i].axes(), site_.where));
    }
    return tensors;
  }

 private:
  Site site_;
  Subject initial_;
  Tensors tensors_;
};

/// Whether what is recorded now ends up in a lazy program, and in no region of it.
bool is_recorded_lazily() {
  constexpr std::array<std::string_view, 3> derivatives = {"grad", "jvp", "vjp"};
  for (const Tracer* tracer = Tracer::innermost(); tracer != nullptr; tracer = tracer->outer()) {
    if (std::ranges::count(derivatives, tracer->trace()->kind) == 0) return false;
  }
  return true;
}

/// In a lazy program a number is an argument, as literals are, so that another compiles nothing.
std::optional<ir::Expr> bound_of(const Site& site, const WhileOptions& options,
                                 Construct& construct) {
  if (!options.bound) return std::nullopt;
  const ir::Expr bound = tensor::to_expr(*options.bound);
  if (prove_less(bound, 0)) site.fail("the bound is {}, but cannot be negative", to_string(bound));
  if (!bound.constant() || !is_recorded_lazily()) return max(bound, 0);
  auto symbol = ir::Symbol::extent("bound");
  const Tensor number = tensor::literal(Scalar::from_integer(DType::i64, bound.offset()));
  construct.effects().binders.push_back(
      ir::make_node(ir::ToExtent{symbol}, construct.values_of({number})));
  return symbol;
}

/// The tensors that a scan goes through.
class ScanInputs {
 public:
  ScanInputs(const Site& site, const Subject& xs, const AxisRef& axis)
      : site_(site), axis_(axis), tensors_(tensors_of(site, xs)) {
    for (int i = 0; i < std::ssize(tensors_); ++i) {
      const bool is_positional = tensors_[i].axes().empty() && tensors_[i].rank() > 0;
      if (axis.axis && !is_positional && !tensors_[i].has(*axis.axis)) continue;
      scanned_.push_back(i);
      if (!prove_different(extent(i), extent(scanned_[0]))) continue;
      site.mismatch("{} is {} in {} but {} in {}", tensor::axis_text(tensors_[i], position(i)),
                    to_string(extent(scanned_[0])), xs.text(scanned_[0]), to_string(extent(i)),
                    xs.text(i));
    }
    if (!scanned_.empty()) return;
    site.fail("no input has the axis {}",
              axis.axis ? fmt::format("\"{}\"", axis.axis->name()) : std::to_string(axis.position));
  }

  ir::Scanned values(Construct& construct, bool reverse) const {
    Values values = construct.values_of(ir::pick(tensors_, scanned_));
    for (std::size_t i = 0; i < values.size(); ++i) {
      values[i] = ir::move_axis(values[i], position(scanned_[i]), 0);
    }
    return {values, extent(scanned_[0]), reverse};
  }

  /// What a step sees. `slices` has one position of each scanned tensor.
  Tensors at_step(Tracer& tracer, const Values& slices) const {
    Tensors seen = tensors_;
    for (std::size_t i = 0; i < slices.size(); ++i) {
      Tensor& x = seen[scanned_[i]];
      x = tracer.parameter(slices[i].type(),
                           axis_.axis ? tensor::without(x.axes(), {*axis_.axis}) : Names());
    }
    return seen;
  }

 private:
  [[nodiscard]] int position(int i) const { return site_.position(tensors_[i], axis_); }
  [[nodiscard]] const ir::Expr& extent(int i) const {
    return tensor::type_of(tensors_[i]).shape[position(i)];
  }

  Site site_;
  AxisRef axis_;
  Tensors tensors_;
  std::vector<int> scanned_;
};

/// The names of an output of the step that `tracer` traces, once it is stacked along `axis`.
Names stacked_names(const Site& site, const Tracer& tracer, const Subject& outputs, std::size_t i,
                    const AxisRef& axis) {
  const Tensor& y = outputs[i];
  const auto reject = [&](std::string_view reason) {
    site.fail("{}, {}, cannot be stacked: {}", outputs.text(i), tensor::type_text(y), reason);
  };
  if (y.rank() > 0 && y.axes().empty() == axis.axis.has_value()) {
    reject("it and the scanned axis must be both named or both positional");
  }
  if (axis.axis && y.has(*axis.axis)) reject("it has the scanned axis already");
  for (const sym::Symbol& symbol : tracer.trace()->symbols) {
    for (const ir::Expr& extent : tensor::type_of(y).shape) {
      if (mentions(extent, symbol)) reject("its extents may change from step to step");
    }
  }
  return axis.axis ? joined({*axis.axis}, y.axes()) : Names();
}

}  // namespace

Tensors cond(const Tensor& predicate, const FlatBranch& if_true, const FlatBranch& if_false,
             Where where) {
  const Site site = {"cond", where};
  require_predicate(site, "the predicate", predicate);
  constexpr std::string_view first_role = "the first branch's result";
  constexpr std::string_view second_role = "the second branch's result";
  const TracedBranch first = trace_branch(site, first_role, if_true);
  const TracedBranch second = trace_branch(site, second_role, if_false);
  const std::optional<Closure>& model = first.closure ? first.closure : second.closure;
  if (!model) throw ShapeMismatch(first.error);
  std::vector<ir::AxisList> orders;
  if (first.closure && second.closure) {
    orders = match_trees(site, {first_role, first.result}, {second_role, second.result});
  }

  Construct construct(where);
  const auto build = [&](const TracedBranch& branch, ir::Effects& effects) {
    return branch.closure ? construct.splice(*branch.closure, {}, effects)
                          : ir::failure(stand_in_types(model->function), branch.error, effects);
  };
  const auto build_first = [&](ir::Effects& effects) { return build(first, effects); };
  const auto build_second = [&](ir::Effects& effects) {
    Values values = build(second, effects);
    for (std::size_t i = 0; i < orders.size(); ++i) values[i] = ir::permute(values[i], orders[i]);
    return values;
  };
  const ir::Value condition = construct.values_of({predicate}).front();
  return construct.finish(ir::cond(condition, build_first, build_second, construct.effects()),
                          model->names);
}

Tensors while_loop(const FlatCondition& condition, const FlatBody& body, const FlatTree& initial,
                   const WhileOptions& options, Where where) {
  const Site site = {"while_loop", where};
  const auto with_condition = [&](const Tensors& state) {
    const Tensor holds = condition(state);
    require_predicate(site, "the condition", holds);
    return joined({holds}, state);
  };
  const Subject state = {"the initial state", initial};
  Construct construct(where);
  const Values first = construct.values_of(with_condition(tensors_of(site, state)));
  const LoopTrace loop(site, state);
  const auto step = [&](const Values& values, ir::Effects& effects) {
    Tracer tracer(site.op, where, Tracer::Keeps::all, Tracer::Runs::repeatedly);
    const Values carried = ir::rest_of(values, 1);
    const Tensors next = loop.lined_up({"the next state", body(loop.start(tracer, carried))});
    return construct.splice(tracer.close(with_condition(next)), carried, effects);
  };
  const Values last =
      ir::while_loop(first, bound_of(site, options, construct), step, construct.effects());
  return construct.finish(ir::rest_of(last, 1), tensor::names_of(loop.initial()));
}

std::pair<Tensors, Tensors> scan(const FlatStep& step, const FlatTree& initial, const FlatTree& xs,
                                 const AxisRef& axis, const ScanOptions& options, Where where) {
  const Site site = {"scan", where};
  const ScanInputs inputs(site, {"the inputs", xs}, axis);
  const LoopTrace loop(site, {"the initial carry", initial});
  const std::size_t count = loop.initial().size();
  Construct construct(where);
  std::vector<Names> names;
  const auto trace_step = [&](const Values& values, ir::Effects& effects) {
    Tracer tracer(site.op, where, Tracer::Keeps::all, Tracer::Runs::repeatedly);
    const Tensors carry = loop.start(tracer, values);
    const auto [next, y] = step(carry, inputs.at_step(tracer, ir::rest_of(values, count)));
    const Subject outputs = {"the step's output", y};
    const Tensors results =
        joined(loop.lined_up({"the next carry", next}), tensors_of(site, outputs));
    names = tensor::names_of(loop.initial());
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      names.push_back(stacked_names(site, tracer, outputs, i, axis));
    }
    return construct.splice(tracer.close(results), values, effects);
  };
  const Values first = construct.values_of(loop.initial());
  Values values =
      ir::scan(first, inputs.values(construct, options.reverse), trace_step, construct.effects());
  const Tensors results = construct.finish(std::move(values), std::move(names));
  return {ir::first_of(results, count), ir::rest_of(results, count)};
}

}  // namespace plait::detail
