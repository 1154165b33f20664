// Matrix products and Einsum.

#include <algorithm>
#include <cctype>
#include <map>
#include <string>

#include "formats/onnx/ops/math/formula.hpp"
#include "formats/onnx/ops/table.hpp"
#include "ops/composites.hpp"

namespace plait::onnx {
namespace {

Value matrix_product(Call& call) {
  const Value& a = call.input(0);
  return cast(matmul(a, call.input(1)), a.dtype());
}

Value gemm(Call& call) {
  const double alpha = call.real("alpha", 1);
  const auto matrix = [&](std::size_t position, std::string_view transposed) {
    // A product may overflow narrow floats before it is scaled down.
    const Value x = alpha == 1 ? call.input(position) : widen(call.input(position));
    return call.flag(transposed) && x.rank() > 1 ? move_axis(x, x.rank() - 1, x.rank() - 2) : x;
  };
  if (call.opset() < 29) require_rank(call.input(0), 2, 2);
  require_rank(call.input(1), 2, 2);
  const DType dtype = call.input(0).dtype();
  const double beta = call.real("beta", 1);
  DType scaled_dtype = alpha == 1 && beta == 1 ? dtype : widened(dtype);
  // An integer product may be scaled by a fraction.
  const auto fits = [&](double x) { return Scalar::from_double(dtype, x).to_double() == x; };
  if (!is_float(dtype) && !(fits(alpha) && fits(beta))) scaled_dtype = DType::f64;
  const auto scaled = [&](const Value& x, double factor) {
    return factor == 1 ? cast(x, scaled_dtype) : cast(x, scaled_dtype) * factor;
  };
  Value y = scaled(matmul(matrix(0, "transA"), matrix(1, "transB")), alpha);
  const std::optional<Value> c = call.optional_input(2);
  if (c && beta != 0) y = y + broadcast_to(scaled(*c, beta), y.shape());
  return cast(y, dtype);
}

/// Each selection reads its own matrix in place, so the groups that no row selects cost nothing.
Value grouped_matrix_product(Call& call) {
  const Value& x = call.float_input(0);
  const Value& groups = call.input(2);
  require_rank(x, 2, 2);
  require_rank(call.input(1), 3, 3);
  require_rank(groups, 2, 2);
  const int depth_axis = call.flag("transB") ? 3 : 2;
  const Value matrices = widen(take(call.input(1), groups, 0));
  call.require(Relation::equal, groups.shape()[0], x.shape()[0], "the rows of group_indices");
  call.require(Relation::equal, matrices.shape()[depth_axis], x.shape()[1], "the weights' depth");
  const Value rows = unsqueeze(widen(x), ir::other_axes(4, {0, depth_axis}));
  Value y = reduce(BinaryOp::add, matrices * broadcast_to(rows, matrices.shape()), {depth_axis});
  if (const auto bias = call.optional_input(3)) {
    require_rank(*bias, 2, 2);
    y = y + broadcast_to(widen(take(*bias, groups, 0)), y.shape());
  }
  return cast(y, x.dtype());
}

/// A letter, or a negative number for an axis of the ellipsis, counted from its end.
using Label = int;
using Labels = std::vector<Label>;

/// An operand of an Einsum, with a label for each axis.
struct Labelled {
  Value value;
  Labels labels;
};

bool contains(const Labels& labels, Label label) { return std::ranges::count(labels, label) > 0; }

int axis_of(const Labels& labels, Label label) {
  return static_cast<int>(std::ranges::find(labels, label) - labels.begin());
}

Labels parse_labels(std::string_view text, int ellipsis_rank) {
  const std::size_t ellipsis = text.find("...");
  Labels labels;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (i == ellipsis) {
      labels = ir::joined(labels, ir::axis_range(-ellipsis_rank, 0));
      i += 2;
    } else if (std::isalpha(static_cast<unsigned char>(text[i])) != 0) {
      labels.push_back(static_cast<unsigned char>(text[i]));
    } else {
      fail("the term \"{}\" of the equation is not letters with at most one \"...\"", text);
    }
  }
  return labels;
}

/// Takes the diagonal of the axes that share a label.
Labelled without_repeats(Call& call, Labelled x) {
  for (int axis = x.value.rank() - 1; axis > 0; --axis) {
    const int first = axis_of(x.labels, x.labels[axis]);
    if (first == axis) continue;
    const Expr extent = x.value.shape()[axis];
    call.require(Relation::equal, x.value.shape()[first], extent, "the axes of a diagonal");
    const Value adjacent = move_axis(x.value, axis, first + 1);
    Shape merged = adjacent.shape();
    merged.erase(merged.begin() + first);
    merged[first] = extent * extent;
    x.value = slice(reshape(adjacent, merged), first, 0, extent, extent + 1);
    x.labels.erase(x.labels.begin() + axis);
  }
  return x;
}

std::vector<Labelled> label_operands(Call& call, std::string_view terms) {
  const Values inputs = call.all_inputs();
  require_length(std::ranges::count(terms, ',') + 1, inputs.size(), "the equation's left side");
  std::vector<Labelled> operands;
  for (const Value& x : inputs) {
    const std::string_view term = terms.substr(0, terms.find(','));
    terms.remove_prefix(std::min(term.size() + 1, terms.size()));
    const int letters = static_cast<int>(parse_labels(term, 0).size());
    const Labels labels = parse_labels(term, std::max(x.rank() - letters, 0));
    if (std::ssize(labels) != x.rank()) {
      fail("the term \"{}\" does not fit {}", term, to_string(x.type()));
    }
    // With more than one product, narrow floats would round, or overflow, on the way.
    operands.push_back({inputs.size() > 2 ? widen(x) : x, labels});
  }
  return operands;
}

/// Without `text`, the ellipsis and then the letters that come once, in order.
Labels result_labels(const std::vector<Labelled>& operands, std::optional<std::string_view> text) {
  std::map<Label, int> counts;
  for (const Labelled& operand : operands) {
    for (const Label label : operand.labels) ++counts[label];
  }
  Labels labels;
  if (!text) {
    for (const auto& [label, count] : counts) {
      if (label < 0 || count == 1) labels.push_back(label);
    }
    return labels;
  }
  labels = parse_labels(*text, counts.empty() ? 0 : std::max(-counts.begin()->first, 0));
  for (const Label label : labels) {
    if (counts.erase(label) == 0) fail("the result \"{}\" has a new or a repeated letter", *text);
  }
  return labels;
}

Labelled sum_except(const Labelled& x, const Labels& kept) {
  AxisList summed;
  for (int axis = 0; axis < x.value.rank(); ++axis) {
    if (!contains(kept, x.labels[axis])) summed.push_back(axis);
  }
  return {reduce(BinaryOp::add, x.value, summed),
          ir::pick(x.labels, ir::other_axes(x.value.rank(), summed))};
}

/// Sums over the labels that are not `kept`.
Labelled contract(Labelled a, Labelled b, const Labels& kept) {
  a = sum_except(a, ir::joined(kept, b.labels));
  b = sum_except(b, ir::joined(kept, a.labels));
  ir::Contract op;
  Shape a_shape = a.value.shape();
  Shape b_shape = b.value.shape();
  for (int left = 0; left < a.value.rank(); ++left) {
    if (!contains(b.labels, a.labels[left])) continue;
    const int right = axis_of(b.labels, a.labels[left]);
    a_shape[left] = b_shape[right] = ir::broadcast_extent(a_shape[left], b_shape[right]);
    const bool is_batch = contains(kept, a.labels[left]);
    (is_batch ? op.left_batch : op.left_sum).push_back(left);
    (is_batch ? op.right_batch : op.right_sum).push_back(right);
  }
  const Value result =
      ir::make(op, {broadcast_to(a.value, a_shape), broadcast_to(b.value, b_shape)});
  const AxisList left_axes = ir::joined(op.left_batch, op.left_rest(a.value.rank()));
  return {
      cast(result, a.value.dtype()),
      ir::joined(ir::pick(a.labels, left_axes), ir::pick(b.labels, op.right_rest(b.value.rank())))};
}

/// Contracts the operands from left to right.
Value einsum(Call& call) {
  std::string text(call.text("equation"));
  std::erase(text, ' ');
  const std::string_view equation = text;
  const std::size_t arrow = equation.find("->");
  const std::vector<Labelled> operands = label_operands(call, equation.substr(0, arrow));
  const Labels wanted = result_labels(operands, arrow == std::string_view::npos
                                                    ? std::nullopt
                                                    : std::optional(equation.substr(arrow + 2)));
  Labelled result = without_repeats(call, operands.front());
  for (std::size_t next = 1; next < operands.size(); ++next) {
    Labels kept = wanted;
    for (std::size_t later = next + 1; later < operands.size(); ++later) {
      kept = ir::joined(std::move(kept), operands[later].labels);
    }
    result = contract(result, without_repeats(call, operands[next]), kept);
    result.value = call.abbreviated(result.value);
  }
  result = sum_except(result, wanted);
  AxisList order;
  for (const Label label : wanted) order.push_back(axis_of(result.labels, label));
  return cast(permute(result.value, order), call.input(0).dtype());
}

}  // namespace

OpRows contraction_ops() {
  return {
      {"Einsum", einsum},
      {"Gemm", gemm},
      {"GroupedMatMul", grouped_matrix_product},
      {"MatMul", matrix_product},
  };
}

}  // namespace plait::onnx
