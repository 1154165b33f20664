#include "transform/head/find_head.hpp"

#include <algorithm>
#include <ranges>

#include "ir/build.hpp"
#include "ops/layers/loss.hpp"
#include "rewrite/uses.hpp"
#include "transform/flow.hpp"
#include "transform/head/row_bands.hpp"

namespace plait::transform {
namespace {

using namespace ir;

/// With fewer, the logits are no larger than a layer's other activations.
constexpr std::int64_t least_fused_classes = 8192;
/// Far more than a bias, a mask and a soft cap take. It bounds the recursion.
constexpr int most_formula_nodes = 96;

/// A value of the logits' size, and the way from it to their reader.
struct Reading {
  Value value;
  int class_axis;
  /// The views on that way, from the reader back, each with the class axis of its result.
  std::vector<std::pair<NodePtr, int>> views = {};
  /// Those of them that choose or reorder elements. With the same ones, two readers of a value read
  /// the same matrix.
  std::vector<const Node*> choices = {};
  /// Where the reader's class 0 is.
  Expr first_class = 0;

  [[nodiscard]] Shape shape_with(const Expr& classes) const {
    Shape shape = value.shape();
    shape[class_axis] = classes;
    return shape;
  }
};

/// Where `axis` of a reshape's result is in its operand, if it is left whole.
std::optional<int> axis_before_reshape(const Value& y, int axis) {
  const Shape& from = y.operand(0).shape();
  for (int i = 0; i < std::ssize(from); ++i) {
    if (from[i] == y.shape()[axis] &&
        product(rest_of(from, i)) == product(rest_of(y.shape(), axis))) {
      return i;
    }
  }
  return std::nullopt;
}

/// The reading of the operand of a view.
std::optional<Reading> beneath_view(Reading reading) {
  const Value y = reading.value;
  const int axis = reading.class_axis;
  bool chooses = true;
  if (const auto* turn = y.as<Permute>()) {
    reading.class_axis = turn->order[axis];
    chooses = !std::ranges::is_sorted(pick(turn->order, other_axes(y.rank(), {axis})));
  } else if (const auto* cut = y.as<Slice>()) {
    if (cut->steps[axis] != 1 || !cut->starts[axis].constant()) return std::nullopt;
    reading.first_class = reading.first_class + cut->starts[axis];
  } else if (y.as<Reshape>() != nullptr) {
    const std::optional<int> before = axis_before_reshape(y, axis);
    if (!before) return std::nullopt;
    reading.class_axis = *before;
    chooses = false;
  } else if (y.operand(0).shape()[axis] != y.shape()[axis]) {
    return std::nullopt;
  }
  reading.value = y.operand(0);
  reading.views.emplace_back(y.node, axis);
  if (chooses) reading.choices.push_back(y.node.get());
  return reading;
}

/// `x` is as the value of `reading`, but for its extent along the class axis. Gives the matrix in
/// which its rows are in the order of the reader's `rows`.
Value as_rows(Value x, const Reading& reading, const Expr& rows) {
  int axis = reading.class_axis;
  const Expr width = x.shape()[axis];
  for (const auto& [view, next_axis] : reading.views | std::views::reverse) {
    axis = next_axis;
    Op op = view->op();
    if (auto* cut = std::get_if<Slice>(&op)) cut->starts[axis] = 0;
    const auto set_width = [&](auto& kind) {
      if constexpr (requires { kind.shape; }) kind.shape[axis] = width;
    };
    std::visit(set_width, op);
    x = make(std::move(op), {x});
  }
  return reshape(move_axis(x, axis, x.rank() - 1), {rows, width});
}

bool is_quantized(Value matrix) {
  while (is_view(matrix.node->op())) matrix = Value(matrix.operand(0));
  return matrix.as<Dequantize>() != nullptr || as_composite(matrix, "dequantize") != nullptr;
}

/// Turns what some readers read into terms, and a formula of those.
class FormulaReader {
 public:
  FormulaReader(Expr rows, const std::unordered_set<Value>& varying)
      : rows_(std::move(rows)), varying_(&varying) {}

  /// Adds a result to the formula, for the first operand of `reader`. False if it cannot.
  bool add(const NodePtr& reader) {
    const std::optional<Value> logit =
        read({reader->operands().front(), reader->as<Composite>()->axes.front()});
    if (!logit) return false;
    results.push_back(*logit);
    readers.push_back(reader);
    return true;
  }

  /// Whether no other node reads a product, or what has been made of one.
  [[nodiscard]] bool has_all_readers(const rewrite::Uses& uses) const {
    const auto is_known = [&](const rewrite::Use& use) {
      return std::ranges::count(readers, use.consumer, &NodePtr::get) > 0 ||
             std::ranges::count(from_products_, use.consumer,
                                [](const Value& x) { return x.node.get(); }) > 0;
    };
    return std::ranges::all_of(
        from_products_, [&](const Value& x) { return std::ranges::all_of(uses.of(x), is_known); });
  }

  std::vector<HeadTerm> terms;
  /// One for each term.
  Values parameters;
  Values results;
  std::vector<NodePtr> readers;
  Values products;
  /// The values that the terms are made from.
  Values sources;

 private:
  std::optional<Value> read(const Reading& reading) {
    for (const auto& [other, element] : seen_) {
      if (other.value == reading.value && other.class_axis == reading.class_axis &&
          other.choices == reading.choices) {
        return element;
      }
    }
    if (++visits_ > most_formula_nodes) return std::nullopt;
    const Value& y = reading.value;
    std::optional<Value> element = read_new(reading);
    if (!element) return std::nullopt;
    seen_.emplace_back(reading, *element);
    const auto is_from_product = [&](const Value& x) {
      return std::ranges::count(from_products_, x) > 0;
    };
    if (y.as<Contract>() != nullptr || std::ranges::any_of(y.node->operands(), is_from_product)) {
      from_products_.push_back(y);
    }
    return element;
  }

  std::optional<Value> read_new(const Reading& reading) {
    const Value& y = reading.value;
    if (y.as<Contract>() != nullptr) return add_term(product_term(reading), y.dtype());
    if (y.as<Expand>() != nullptr) {
      if (const auto term = broadcast_term(reading)) return add_term(term, y.dtype());
    }
    if (is_view(y.node->op())) {
      const std::optional<Reading> beneath = beneath_view(reading);
      return beneath ? read(*beneath) : std::nullopt;
    }
    if (!is_elementwise(y.node->op())) return std::nullopt;
    Values elements;
    for (const Value& x : y.node->operands()) {
      Reading of_operand = reading;
      of_operand.value = x;
      const std::optional<Value> element = read(of_operand);
      if (!element) return std::nullopt;
      elements.push_back(*element);
    }
    return make(y.node->op(), elements);
  }

  std::optional<Value> add_term(const std::optional<HeadTerm>& term, DType dtype) {
    if (!term) return std::nullopt;
    terms.push_back(*term);
    return parameters.emplace_back(parameter("", {dtype}));
  }

  std::optional<HeadTerm> broadcast_term(const Reading& reading) {
    if (const auto literal = uniform_value(reading.value)) return HeadTerm{.literal = literal};
    const Value& x = reading.value.operand(0);
    const Expr& classes = x.shape()[reading.class_axis];
    if (classes == 1) {
      sources.push_back(x);
      return HeadTerm{.rows = as_rows(broadcast_to(x, reading.shape_with(1)), reading, rows_),
                      .rows_vary = varying_->contains(x)};
    }
    if (x.type().elements() != classes || !classes.constant()) return std::nullopt;
    sources.push_back(x);
    return HeadTerm{.table = ClassTable{.stored = {reshape(x, {1, classes})},
                                        .first_line = reading.first_class,
                                        .is_trained = varying_->contains(x)}};
  }

  std::optional<HeadTerm> product_term(const Reading& reading) {
    const Value& y = reading.value;
    const Contract& op = *y.as<Contract>();
    if (!is_float(y.dtype()) || !op.left_batch.empty() || op.left_sum.size() != 1 ||
        std::ranges::count(products, y) > 0) {
      return std::nullopt;
    }
    const bool has_table_left = reading.class_axis < y.operand(0).rank() - 1;
    const Value& matrix = y.operand(has_table_left ? 0 : 1);
    const Value& x = y.operand(has_table_left ? 1 : 0);
    if (matrix.rank() != 2) return std::nullopt;
    const int matrix_depth = (has_table_left ? op.left_sum : op.right_sum).front();
    const int x_depth = (has_table_left ? op.right_sum : op.left_sum).front();
    products.push_back(y);
    sources = joined(sources, {x, matrix});
    ClassTable table = table_of(matrix, 1 - matrix_depth);
    table.first_line = reading.first_class;
    return HeadTerm{.rows = as_rows(move_axis(x, x_depth, reading.class_axis), reading, rows_),
                    .table = std::move(table),
                    .compute = op.compute,
                    .rows_vary = varying_->contains(x)};
  }

  [[nodiscard]] ClassTable table_of(Value matrix, int class_axis) const {
    ClassTable table = {.class_axis = class_axis, .is_trained = varying_->contains(matrix)};
    for (;; matrix = Value(matrix.operand(0))) {
      if (const auto* turn = matrix.as<Permute>()) {
        table.class_axis = turn->order[table.class_axis];
      } else if (matrix.as<Cast>() != nullptr) {
        table.casts.insert(table.casts.begin(), matrix.dtype());
      } else {
        break;
      }
    }
    table.stored = {matrix};
    if (table.is_trained) return table;
    table.is_quantized = is_quantized(matrix);
    if (const auto* op = matrix.as<Dequantize>()) {
      table.stored = matrix.node->operands();
      table.dequantize = *op;
    }
    return table;
  }

  Expr rows_;
  const std::unordered_set<Value>* varying_;
  /// What has been read, and its element in the formula.
  std::vector<std::pair<Reading, Value>> seen_;
  Values from_products_;
  int visits_ = 0;
};

/// `formula` with an argmax of the same logits for another reader, if `f` has one.
FormulaReader with_argmax(const FormulaReader& formula, const Function& f, const Value& targets) {
  for (const NodePtr& node : f.nodes()) {
    const Value y = {node, 0};
    if (as_composite(y, "argmax") == nullptr || !is_float(y.operand(0).dtype()) ||
        y.type().elements() != targets.type().elements()) {
      continue;
    }
    FormulaReader longer = formula;
    if (!longer.add(node) || longer.products != formula.products) continue;
    // The labels may be the model's own predictions.
    const Reach reach = reach_of(f, {y});
    if (!has_mark(reach.of(joined(longer.sources, {targets})))) return longer;
  }
  return formula;
}

}  // namespace

bool is_large_loss(const Node& node) {
  const auto* op = node.as<Composite>();
  if (op == nullptr || op->kind != "sparse_cross_entropy" || op->jvp || op->vjp) return false;
  const Expr& classes = node.operands().front().shape()[op->axes.front()];
  return classes.constant().value_or(0) >= least_fused_classes &&
         !prove_less_equal(node.types().front().elements(), most_band_rows);
}

std::optional<FoundHead> find_head(const Function& f, const NodePtr& loss,
                                   const std::unordered_set<Value>& varying) {
  const OriginScope scope(loss->origin());
  const Value& logits = loss->operands().front();
  const Value& targets = loss->operands().back();
  const int axis = loss->as<Composite>()->axes.front();
  const Expr rows = loss->types().front().elements();

  FormulaReader formula(rows, varying);
  if (!formula.add(loss) || formula.products.empty()) return std::nullopt;
  const rewrite::Uses uses(f);
  if (!formula.has_all_readers(uses)) formula = with_argmax(formula, f, targets);
  const Origin& origin = formula.products.front().node->origin();
  if (!formula.has_all_readers(uses) || origin.place != loss->origin().place) return std::nullopt;
  const Head head = {formula.terms, region_of({formula.parameters, formula.results}),
                     reshape(ops::checked_targets(logits, targets, axis), {rows}),
                     logits.shape()[axis].offset()};
  return FoundHead{head, formula.readers, origin};
}

}  // namespace plait::transform
