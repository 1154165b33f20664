// The batching rules of branches, loops and custom ops.

#include "ir/control/control.hpp"
#include "ops/detach.hpp"
#include "rewrite/instantiate.hpp"
#include "transform/flow.hpp"
#include "transform/vmap/batching.hpp"

namespace plait::transform {
namespace {

using namespace ir;

Value select_lanes(const Value& lanes, const Value& a, const Value& b) {
  return select(unsqueeze(lanes, axis_range(1, a.rank())), a, b);
}

/// The first of the lanes that are true, or more than the last lane if none is.
Value first_lane(const Value& lanes) {
  const Expr& extent = lanes.shape()[0];
  return reduce(BinaryOp::min, select(lanes, iota(extent), from_extent(extent)), {0});
}

Value any_lane(const Value& lanes) {
  return compare(CompareOp::less, first_lane(lanes), from_extent(lanes.shape()[0]));
}

std::vector<Type> mapped_types(std::vector<Type> types, const Mask& mask, const Expr& extent) {
  for (std::size_t i = 0; i < types.size(); ++i) {
    if (mask[i]) types[i].shape = joined({extent}, types[i].shape);
  }
  return types;
}

/// Runs `region` for the `active` lanes, of which there must be one. The others repeat the work of
/// the first such, so they meet no failure, endless loop or NaN of their own.
Values run_for_lanes(const Function& region, const Value& active, Values arguments,
                     const Mask& is_mapped, Effects& effects) {
  const Expr& extent = active.shape()[0];
  const Mask all(region.results().size(), true);
  if (const Check* check = failure_of(region)) {
    return failure(mapped_types(types_of(region.results()), all, extent), check->subject, effects);
  }
  const Value leader = first_lane(active);
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    if (!is_mapped[i]) continue;
    const Value borrowed = take(arguments[i], leader, 0);
    arguments[i] = select_lanes(active, arguments[i],
                                is_float(borrowed.dtype()) ? ops::detach(borrowed) : borrowed);
  }
  return rewrite::splice(map_region(region, is_mapped, all, extent), arguments, effects);
}

/// Each branch runs if any lane takes it.
Values map_diverging_branches(const If& op, const Mapped& at) {
  const auto for_lanes = [&](const Function& branch, const Value& lanes) {
    const auto run = [&](Effects& effects) {
      return run_for_lanes(branch, lanes, rest_of(at.operands, 1), rest_of(at.mask(), 1), effects);
    };
    const auto skip = [&](Effects&) {
      Values results;
      for (const Type& type : mapped_types(op.types, Mask(op.types.size(), true), at.extent)) {
        results.push_back(zeros(type));
      }
      return results;
    };
    Effects none;
    return cond(any_lane(lanes), run, skip, none, Extents::fixed);
  };
  const Value& lanes = at.operands[0];
  Values results = for_lanes(*op.then_branch, lanes);
  const Values others = for_lanes(*op.else_branch, unary(UnaryOp::bit_not, lanes));
  for (std::size_t i = 0; i < results.size(); ++i) {
    results[i] = select_lanes(lanes, results[i], others[i]);
  }
  return results;
}

Values map_branches(If op, const Mapped& at) {
  if (at.is_mapped(0)) return map_diverging_branches(op, at);
  const Mask results = reached_results(at.node, at.mask());
  for (Region* branch : {&op.then_branch, &op.else_branch}) {
    *branch = region_of(map_region(**branch, rest_of(at.mask(), 1), results, at.extent));
  }
  op.types = mapped_types(op.types, results, at.extent);
  return results_of(make_node(op, at.operands));
}

/// A loop's operands and results, once each carried value that a step may map is mapped.
struct MappedLoop {
  explicit MappedLoop(const Mapped& at)
      : operands(at.operands), inputs(at.mask()), outputs(reached_results(at.node, inputs)) {
    add_marks(inputs, outputs, carried_count(at.node.op()));
    for (int i = 0; i < std::ssize(operands); ++i) {
      if (inputs[i]) operands[i] = at.spread(i);
    }
  }

  Values operands;
  Mask inputs;
  Mask outputs;
};

/// It goes on while any lane does, and the finished lanes keep their values.
Values map_diverging_loop(const While& op, const MappedLoop& loop) {
  const std::size_t carried = loop.outputs.size();
  const auto with_condition = [](const Values& values) {
    return joined({any_lane(values[0])}, values);
  };
  const auto step = [&](const Values& given, Effects& effects) {
    const Values old = rest_of(given, 1);
    Values next = run_for_lanes(*op.body, old[0], joined(old, rest_of(loop.operands, carried)),
                                loop.inputs, effects);
    for (std::size_t i = 0; i < carried; ++i) next[i] = select_lanes(old[0], next[i], old[i]);
    return with_condition(next);
  };
  Effects none;
  const Values initial = with_condition(first_of(loop.operands, carried));
  return rest_of(while_loop(initial, op.bound, step, none, Extents::fixed), 1);
}

Values map_while(While op, const Mapped& at) {
  const MappedLoop loop(at);
  if (loop.outputs[0]) return map_diverging_loop(op, loop);
  op.body = region_of(map_region(*op.body, loop.inputs, loop.outputs, at.extent));
  return results_of(make_node(op, loop.operands));
}

Values map_scan(Scan op, const Mapped& at) {
  MappedLoop loop(at);
  for (int i = op.carried; i < first_captured(op); ++i) {
    if (loop.inputs[i]) loop.operands[i] = move_axis(loop.operands[i], 0, 1);
  }
  op.body = region_of(map_region(*op.body, loop.inputs, loop.outputs, at.extent));
  Values results = results_of(make_node(op, loop.operands));
  for (int i = op.carried; i < std::ssize(results); ++i) {
    if (loop.outputs[i]) results[i] = move_axis(results[i], 1, 0);
  }
  return results;
}

}  // namespace

Values map_control(const Mapped& at) {
  if (const auto* op = at.node.as<If>()) return map_branches(*op, at);
  if (const auto* op = at.node.as<While>()) return map_while(*op, at);
  if (const auto* op = at.node.as<Scan>()) return map_scan(*op, at);
  return lane_by_lane(at.operands, at.mask(), at.extent, [&](const Values& operands, Effects&) {
    return results_of(make_node(at.node.op(), operands));
  });
}

Values lane_by_lane(const Values& operands, const Mask& is_mapped, const Expr& extent,
                    const std::function<Values(const Values&, Effects&)>& build) {
  const auto step = [&](const Values& slices, Effects& effects) {
    return build(interleaved(is_mapped, slices, marked(operands, inverted(is_mapped))), effects);
  };
  Effects none;
  return scan({}, {marked(operands, is_mapped), extent}, step, none, Extents::fixed);
}

}  // namespace plait::transform
