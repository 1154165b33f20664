#include "ops/math/einsum.hpp"

#include <algorithm>
#include <cctype>
#include <map>
#include <string>

#include "base/error.hpp"
#include "base/shape_mismatch.hpp"
#include "ops/checks.hpp"
#include "ops/formula.hpp"
#include "ops/math/contraction_order.hpp"

namespace plait::ops {
namespace {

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

/// `x` with an axis for each of `labels`, which include its own.
Value spread_over(const Labelled& x, const Labels& labels) {
  AxisList order;
  AxisList missing;
  for (int axis = 0; axis < std::ssize(labels); ++axis) {
    if (contains(x.labels, labels[axis])) {
      order.push_back(axis_of(x.labels, labels[axis]));
    } else {
      missing.push_back(axis);
    }
  }
  return unsqueeze(permute(x.value, order), missing);
}

/// For a contraction that sums nothing, or is a batch of products with vectors. A GEMM would gain
/// nothing there, and an elementwise product fuses with its neighbours.
Labelled multiply_and_sum(const Labelled& a, const Labelled& b, const Labels& kept) {
  const bool is_first_larger = a.labels.size() >= b.labels.size();
  Labels labels = is_first_larger ? a.labels : b.labels;
  for (const Label label : is_first_larger ? b.labels : a.labels) {
    if (!contains(labels, label)) labels.push_back(label);
  }
  const Value products = widen(spread_over(a, labels)) * widen(spread_over(b, labels));
  const Labelled sums = sum_except({products, labels}, kept);
  return {cast(sums.value, a.value.dtype()), sums.labels};
}

void require_one_extent(Label label, const Expr& a, const Expr& b) {
  if (!prove_different(a, b) || !prove_different(a, 1) || !prove_different(b, 1)) return;
  const std::string name = label < 0 ? "..." : std::string(1, static_cast<char>(label));
  throw ShapeMismatch(
      fmt::format("the extents of \"{}\" mismatch: {} in one operand, {} in another", name,
                  to_string(a), to_string(b)));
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
    require_one_extent(a.labels[left], a_shape[left], b_shape[right]);
    a_shape[left] = b_shape[right] = broadcast_extent(a_shape[left], b_shape[right]);
    const bool is_batch = contains(kept, a.labels[left]);
    (is_batch ? op.left_batch : op.left_sum).push_back(left);
    (is_batch ? op.right_batch : op.right_sum).push_back(right);
  }
  const bool has_left_rest = !op.left_rest(a.value.rank()).empty();
  const bool has_right_rest = !op.right_rest(b.value.rank()).empty();
  const bool is_batch_of_vectors = !op.left_batch.empty() && !(has_left_rest && has_right_rest);
  if (op.left_sum.empty() || is_batch_of_vectors) return multiply_and_sum(a, b, kept);
  const Value result = make(op, {broadcast_to(a.value, a_shape), broadcast_to(b.value, b_shape)});
  const AxisList left_axes = joined(op.left_batch, op.left_rest(a.value.rank()));
  return {cast(result, a.value.dtype()),
          joined(pick(a.labels, left_axes), pick(b.labels, op.right_rest(b.value.rank())))};
}

std::vector<Labels> labels_of(const std::vector<Labelled>& terms) {
  std::vector<Labels> labels(terms.size());
  std::ranges::transform(terms, labels.begin(), &Labelled::labels);
  return labels;
}

/// A symbol that is likely to be 1, as a batch is, must not make an outer product look free.
std::map<Label, double> likely_extents(const std::vector<Labelled>& terms) {
  constexpr std::int64_t least_unknown_extent = 16;
  std::map<Label, double> extents;
  for (const auto& [value, labels] : terms) {
    for (int axis = 0; axis < value.rank(); ++axis) {
      const Expr& extent = value.shape()[axis];
      const std::int64_t size =
          extent.constant().value_or(std::max(likely(extent), least_unknown_extent));
      extents[labels[axis]] = std::max(extents[labels[axis]], static_cast<double>(size));
    }
  }
  return extents;
}

}  // namespace

Value einsum(Context& context, std::string_view equation, const Values& operands) {
  std::string text(equation);
  std::erase(text, ' ');
  const std::string_view sides = text;
  const std::size_t arrow = sides.find("->");
  std::vector<Labelled> terms = label_operands(sides.substr(0, arrow), operands);
  const Labels wanted = result_labels(terms, arrow == std::string_view::npos
                                                 ? std::nullopt
                                                 : std::optional(sides.substr(arrow + 2)));
  for (Labelled& term : terms) term = without_repeats(context, term);
  for (const auto [first, second] :
       contraction_order(labels_of(terms), wanted, likely_extents(terms))) {
    const Labelled right = terms[second];
    terms.erase(terms.begin() + second);
    Labels kept = wanted;
    for (int other = 0; other < std::ssize(terms); ++other) {
      if (other != first) kept = joined(std::move(kept), terms[other].labels);
    }
    terms[first] = contract(terms[first], right, kept);
    terms[first].value = context.abbreviated(terms[first].value);
  }
  const Labelled result = sum_except(terms.front(), wanted);
  AxisList order;
  for (const Label label : wanted) order.push_back(axis_of(result.labels, label));
  return cast(permute(result.value, order), operands.front().dtype());
}

}  // namespace plait::ops
