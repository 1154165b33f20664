// A subgraph sees the tensors around it, so what a region captures needs no input.

#include <utility>

#include "formats/onnx/export/arithmetic.hpp"
#include "formats/onnx/export/writer.hpp"

namespace plait::onnx::writer {
namespace {

/// Without names: ONNX Runtime takes extents of one name to be equal in all steps.
std::vector<Extent> unnamed_extents(const Shape& shape) {
  std::vector<Extent> extents;
  for (const Expr& extent : shape) extents.push_back({extent.constant(), ""});
  return extents;
}

/// Writes `region` as the rest of the open body, and gives its results in full.
Vars write_region(const Site& at, const ir::Function& region, const Views& arguments,
                  const Var& witness) {
  const std::optional<Var> outer = std::exchange(at.extents.witness, witness);
  Vars results;
  for (const View& y : at.writer.write(region, arguments)) results.push_back(dense(at.extents, y));
  at.extents.witness = outer;
  return results;
}

/// Views of `vars`, which stand for the node's first results and give it its symbols.
Views as_results(const Site& at, const Vars& vars) {
  std::vector<ir::Symbol> unbound = symbols_bound_by(at.node);
  Views views;
  for (const Var& var : vars) {
    const Shape& shape = at.node.types()[views.size()].shape;
    at.extents.bind_from(var, shape, unbound);
    views.push_back(whole(var, shape));
  }
  return views;
}

Views add_control(const Site& at, const char* type, Vars inputs, Attributes subgraphs) {
  std::vector<DType> dtypes;
  for (const ir::Type& result : at.node.types()) dtypes.push_back(result.dtype);
  return as_results(
      at, at.graph.add_with_outputs(type, dtypes, std::move(inputs), std::move(subgraphs)));
}

/// A `Loop` that carries the node's first operands. `others` gives the body's further arguments,
/// for the number of a step. With a `condition`, the first carried value is the next one.
Views add_loop(const Site& at, const ir::Function& region, std::size_t carried, const Var& trips,
               const std::optional<Var>& condition,
               const std::function<Views(const Var&)>& others) {
  Graph& graph = at.graph;
  const std::vector<ir::Type>& types = at.node.types();
  Vars inputs = {trips, condition.value_or(graph.literal(traits(DType::boolean).one))};
  for (std::size_t i = 0; i < carried; ++i) inputs.push_back(dense(at.extents, at.operand(i)));

  const std::shared_ptr<Body> body = graph.nested([&] {
    const Var step = graph.add_input(DType::i64, {}, "step");
    const Var goes_on = graph.add_input(DType::boolean, {}, "goes_on");
    Vars state;
    for (std::size_t i = 0; i < carried; ++i) {
      state.push_back(graph.add_input(types[i].dtype, unnamed_extents(types[i].shape), "carried"));
    }
    const Views current = as_results(at, state);
    const Vars results = write_region(at, region, ir::joined(current, others(step)), step);
    graph.add_output(condition ? results[0] : goes_on, {});
    for (std::size_t i = 0; i < results.size(); ++i) {
      const Shape shape = ir::rest_of(types[i].shape, i < carried ? 0 : 1);
      graph.add_output(results[i], unnamed_extents(shape));
    }
  });
  return add_control(at, "Loop", inputs, {{"body", body}});
}

}  // namespace

Views write(const ir::If& op, const Site& at) {
  const Var condition = compact(at.operand(0), {});
  const auto branch = [&](const ir::Function& region) {
    return at.graph.nested([&] {
      const Views captured = ir::rest_of(at.operands(), 1);
      const Vars results = write_region(at, region, captured, convert(condition, DType::i64));
      for (std::size_t i = 0; i < results.size(); ++i) {
        at.graph.add_output(results[i], unnamed_extents(op.types[i].shape));
      }
    });
  };
  const Attributes branches = {{"then_branch", branch(*op.then_branch)},
                               {"else_branch", branch(*op.else_branch)}};
  return add_control(at, "If", {condition}, branches);
}

Views write(const ir::While& op, const Site& at) {
  const std::size_t carried = at.node.types().size();
  const Var trips = op.bound ? at.extents.scalar(*op.bound) : Var();
  return add_loop(at, *op.body, carried, trips, compact(at.operand(0), {}),
                  [&](const Var&) { return ir::rest_of(at.operands(), carried); });
}

/// As a `Loop`: ONNX's `Scan` needs something to scan, and carried values of one shape.
Views write(const ir::Scan& op, const Site& at) {
  Extents& extents = at.extents;
  Views others = ir::rest_of(at.operands(), op.carried);
  for (int i = 0; i < op.scanned; ++i)
    others[i] = whole(dense(extents, others[i]), others[i].shape);
  const auto with_rows = [&](const Var& step) {
    const Var position = op.reverse ? operate("Sub", {extents.scalar(op.length - 1), step}) : step;
    Views arguments = others;
    for (int i = 0; i < op.scanned; ++i) {
      arguments[i] =
          whole(operate("Gather", {others[i].var, position}), ir::rest_of(others[i].shape, 1));
    }
    return arguments;
  };
  Views results =
      add_loop(at, *op.body, op.carried, extents.scalar(op.length), std::nullopt, with_rows);

  for (std::size_t i = op.carried; i < results.size(); ++i) {
    View& y = results[i];
    if (!prove_less(0, op.length) && !ir::static_extents(ir::rest_of(y.shape, 1))) {
      // After no steps, a runtime cannot know the shape of a row.
      y.var = operate("Reshape", {y.var, extents.list(y.shape)}, {{"allowzero", 1}});
    }
    if (!op.reverse) continue;
    ir::Slice flip = {Shape(y.rank(), 0), Shape(y.rank(), 1), y.shape};
    flip.starts[0] = op.length - 1;
    flip.steps[0] = -1;
    y = sliced(extents, y, flip);
  }
  return results;
}

}  // namespace plait::onnx::writer
