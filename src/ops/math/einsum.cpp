#include "ops/math/einsum.hpp"

#include <algorithm>
#include <cctype>
#include <map>
#include <string>

#include "base/error.hpp"
#include "ops/checks.hpp"
#include "ops/formula.hpp"

namespace plait::ops {
namespace {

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
      labels = joined(labels, axis_range(-ellipsis_rank, 0));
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
Labelled without_repeats(Context& context, Labelled x) {
  for (int axis = x.value.rank() - 1; axis > 0; --axis) {
    const int first = axis_of(x.labels, x.labels[axis]);
    if (first == axis) continue;
    const Expr extent = x.value.shape()[axis];
    context.require(Relation::equal, x.value.shape()[first], extent, "the axes of a diagonal");
    const Value adjacent = move_axis(x.value, axis, first + 1);
    Shape merged = adjacent.shape();
    merged.erase(merged.begin() + first);
    merged[first] = extent * extent;
    x.value = slice(reshape(adjacent, merged), first, 0, extent, extent + 1);
    x.labels.erase(x.labels.begin() + axis);
  }
  return x;
}

std::vector<Labelled> label_operands(std::string_view terms, const Values& inputs) {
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
          pick(x.labels, other_axes(x.value.rank(), summed))};
}

/// Sums over the labels that are not `kept`.
Labelled contract(Labelled a, Labelled b, const Labels& kept) {
  a = sum_except(a, joined(kept, b.labels));
  b = sum_except(b, joined(kept, a.labels));
  Contract op;
  Shape a_shape = a.value.shape();
  Shape b_shape = b.value.shape();
  for (int left = 0; left < a.value.rank(); ++left) {
    if (!contains(b.labels, a.labels[left])) continue;
    const int right = axis_of(b.labels, a.labels[left]);
    a_shape[left] = b_shape[right] = broadcast_extent(a_shape[left], b_shape[right]);
    const bool is_batch = contains(kept, a.labels[left]);
    (is_batch ? op.left_batch : op.left_sum).push_back(left);
    (is_batch ? op.right_batch : op.right_sum).push_back(right);
  }
  const Value result = make(op, {broadcast_to(a.value, a_shape), broadcast_to(b.value, b_shape)});
  const AxisList left_axes = joined(op.left_batch, op.left_rest(a.value.rank()));
  return {cast(result, a.value.dtype()),
          joined(pick(a.labels, left_axes), pick(b.labels, op.right_rest(b.value.rank())))};
}

}  // namespace

Value einsum(Context& context, std::string_view equation, const Values& operands) {
  std::string text(equation);
  std::erase(text, ' ');
  const std::string_view sides = text;
  const std::size_t arrow = sides.find("->");
  const std::vector<Labelled> terms = label_operands(sides.substr(0, arrow), operands);
  const Labels wanted = result_labels(terms, arrow == std::string_view::npos
                                                 ? std::nullopt
                                                 : std::optional(sides.substr(arrow + 2)));
  Labelled result = without_repeats(context, terms.front());
  for (std::size_t next = 1; next < terms.size(); ++next) {
    Labels kept = wanted;
    for (std::size_t later = next + 1; later < terms.size(); ++later) {
      kept = joined(std::move(kept), terms[later].labels);
    }
    result = contract(result, without_repeats(context, terms[next]), kept);
    result.value = context.abbreviated(result.value);
  }
  result = sum_except(result, wanted);
  AxisList order;
  for (const Label label : wanted) order.push_back(axis_of(result.labels, label));
  return cast(permute(result.value, order), operands.front().dtype());
}

}  // namespace plait::ops
