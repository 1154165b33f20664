#include "transform/autodiff/standard_composites.hpp"

#include <plait/error.hpp>

#include <algorithm>
#include <map>
#include <unordered_map>

#include "ir/build.hpp"
#include "ir/composite.hpp"
#include "ir/custom.hpp"
#include "ops/algorithms.hpp"
#include "ops/detach.hpp"
#include "ops/images/combine_taps.hpp"
#include "ops/images/resample.hpp"
#include "ops/images/suppression.hpp"
#include "ops/layers/activation.hpp"
#include "ops/layers/batch_statistics.hpp"
#include "ops/layers/epsilon.hpp"
#include "ops/layers/linear_attention.hpp"
#include "ops/layers/loss.hpp"
#include "ops/layers/normalization.hpp"
#include "ops/math/fourier.hpp"
#include "ops/math/linear_algebra.hpp"
#include "ops/movement/selection.hpp"
#include "ops/quantization.hpp"
#include "rewrite/rebuild.hpp"
#include "transform/autodiff/guarded.hpp"
#include "transform/autodiff/structural_zero.hpp"
#include "transform/regions.hpp"

namespace plait::transform {
namespace {

using namespace ir;

/// Builds a composite anew, on these operands.
struct StandardKind {
  /// Absent if their number varies.
  std::optional<std::size_t> operands;
  Value (*build)(const Values&, const Composite&);
  /// As `treats_rows_alike` has it.
  bool is_by_rows = false;
};

constexpr StandardKind by_rows(StandardKind kind) {
  kind.is_by_rows = true;
  return kind;
}

template <Value (*build)(const Value&)>
constexpr StandardKind of_one = {1, [](const Values& x, const Composite&) { return build(x[0]); }};

template <Value (*build)(const Value&, const Value&)>
constexpr StandardKind of_two = {
    2, [](const Values& x, const Composite&) { return build(x[0], x[1]); }};

template <Value (*build)(const Value&, const Value&, const Value&)>
constexpr StandardKind of_three = {
    3, [](const Values& x, const Composite&) { return build(x[0], x[1], x[2]); }};

template <Value (*build)(const Value&, const AxisList&)>
constexpr StandardKind along_axes = {
    1, [](const Values& x, const Composite& op) { return build(x[0], op.axes); }};

/// Its rule holds for any epsilon.
Value standardize_like(const Values& x, const Composite& op) {
  return ops::standardize(x[0], op.axes, ops::epsilon_of(*op.body));
}

Value cross_entropy_like(const Values& x, const Composite& op) {
  return ops::sparse_cross_entropy(x[0], x[1], op.axes.size() == 1 ? op.axes[0] : -1);
}

Value batch_statistics_like(const Values& x, const Composite& op) {
  return ops::batch_statistics(x, op.axes).front();
}

Value dequantize_like(const Values& x, const Composite& op) {
  return ops::dequantize(x[0], x[1], x[2], op.body->results().front().dtype());
}

Value unpack_nibbles_like(const Values& x, const Composite& op) {
  return ops::unpack_nibbles(x[0], op.body->results().front().dtype());
}

Value fourier_like(const Values& x, const Composite& op) {
  const Value whole = ops::fourier_composite(x, /*one_sided=*/false);
  const bool is_whole = whole.type() == op.body->results().front().type();
  return is_whole ? whole : ops::fourier_composite(x, /*one_sided=*/true);
}

Value suppression_like(const Values& x, const Composite& /*op*/) {
  return ops::suppression_composite(x);
}

Value linear_attention_like(const Values& x, const Composite& /*op*/) {
  return ops::linear_attention(x).front();
}

Value taps_like(const Values& x, const Composite& op) {
  const std::optional<ops::CombinedTaps> taps = ops::as_combined_taps(op.kind, x);
  if (!taps) return x[0];
  // A table without counts has got a new stand-in for them.
  return {with_operands(ops::combine_taps(taps->op, taps->image, taps->tables).node, x)};
}

Value resample_like(const Values& x, const Composite& op) {
  return ops::resample(x[0], ops::resamplings_of(x, op.axes));
}

/// Every kind that a derivative, training, the optimizer or a kernel knows by its name.
const std::map<std::string_view, StandardKind>& standard_kinds() {
  static const std::map<std::string_view, StandardKind> kinds = {
      {"detach", by_rows(of_one<ops::detach>)},
      {"relu", by_rows(of_one<ops::relu>)},
      {"relu6", by_rows(of_three<ops::relu6>)},
      {"sigmoid", by_rows(of_one<ops::sigmoid>)},
      {"softplus", by_rows(of_one<ops::softplus>)},
      {"gelu", by_rows(of_one<ops::gelu>)},
      {"gelu_tanh", by_rows(of_one<ops::gelu_tanh>)},
      {"softmax", by_rows(along_axes<ops::softmax>)},
      {"log_softmax", by_rows(along_axes<ops::log_softmax>)},
      {"standardize", by_rows({1, standardize_like})},
      {"sparse_cross_entropy", {2, cross_entropy_like}},
      {"batch_statistics", {4, batch_statistics_like}},
      {"quantize", of_three<ops::quantize>},
      {"quantize_to_nibbles", of_three<ops::quantize_to_nibbles>},
      {"dequantize", {3, dequantize_like}},
      {"unpack_nibbles", {1, unpack_nibbles_like}},
      {kind_of(ops::Algorithm::dft), {2, fourier_like}},
      {kind_of(ops::Algorithm::stft), {4, fourier_like}},
      {kind_of(ops::Algorithm::suppression), {6, suppression_like}},
      {kind_of(ops::Algorithm::true_positions), of_two<ops::true_positions>},
      {kind_of(ops::Algorithm::determinant), of_one<ops::determinant_composite>},
      {kind_of(ops::Algorithm::inverse), of_one<ops::inverse_composite>},
      {kind_of(ops::Algorithm::linear_attention), {6, linear_attention_like}},
      {ops::sum_of_taps_kind, {std::nullopt, taps_like}},
      {ops::max_of_taps_kind, {std::nullopt, taps_like}},
      {ops::resample_kind, {std::nullopt, resample_like}},
      {missing_gradient_kind, of_one<missing_gradient>},
      {guarded_mul_kind, of_two<guarded_mul>},
      {guarded_div_kind, of_two<guarded_div>},
  };
  return kinds;
}

/// The number that `x` repeats, if it is known. It is spelled in several ways: vmap adds views, and
/// the count of a mean stays an extent when its symbols are given values.
std::optional<Scalar> repeated_number(const Value& x) {
  const Value* source = &x;
  while (is_view(source->node->op())) source = &source->operand(0);
  const auto* count = source->as<Cast>() != nullptr ? source->operand(0).as<FromExtent>() : nullptr;
  if (count == nullptr || !count->extent.constant()) return uniform_value(x);
  return Scalar::from_integer(x.dtype(), count->extent.offset());
}

bool computes_the_same(const Function& standard, const Function& given);

/// `same_op`, but for regions, which need only compute the same.
bool same_op_and_regions(const Op& standard, const Op& given) {
  const auto regions = regions_of(given);
  if (regions_of(standard).size() != regions.size()) return false;
  std::size_t next = 0;
  const auto matching = [&](const Region& own) {
    const Region& other = regions[next++].second;
    return computes_the_same(*own, *other) ? other : own;
  };
  return same_op(with_regions(standard, matching), given);
}

/// The same ops on the same operands.
bool computes_the_same(const Function& standard, const Function& given) {
  if (standard.results().size() != given.results().size() ||
      standard.parameters().size() != given.parameters().size()) {
    return false;
  }
  std::unordered_multimap<Value, Value> compared;
  std::vector<std::pair<Value, Value>> pending;
  for (std::size_t i = 0; i < given.parameters().size(); ++i) {
    compared.emplace(standard.parameters()[i], given.parameters()[i]);
  }
  const auto pair_up = [&](const Values& a, const Values& b) {
    for (std::size_t i = 0; i < a.size(); ++i) pending.emplace_back(a[i], b[i]);
  };
  pair_up(standard.results(), given.results());
  while (!pending.empty()) {
    const std::pair<Value, Value> pair = std::move(pending.back());
    pending.pop_back();
    const auto& [a, b] = pair;
    const auto [first, last] = compared.equal_range(a);
    if (std::any_of(first, last, [&](const auto& seen) { return seen.second == pair.second; }))
      continue;
    compared.insert(pair);
    if (a.type() != b.type() || a.index != b.index || a.as<Parameter>() != nullptr) return false;
    if (const auto number = repeated_number(a); number && number == repeated_number(b)) continue;
    const Values& operands = a.node->operands();
    if (!same_op_and_regions(a.node->op(), b.node->op()) ||
        operands.size() != b.node->operands().size())
      return false;
    pair_up(operands, b.node->operands());
  }
  return true;
}

bool is_edited(const Node& node) {
  const auto* op = node.as<Composite>();
  const auto found = op == nullptr ? standard_kinds().end() : standard_kinds().find(op->kind);
  if (found == standard_kinds().end()) return false;
  const StandardKind& kind = found->second;
  const std::size_t count = node.operands().size();
  if (count == 0 || count != kind.operands.value_or(count) || node.types().empty()) return true;
  try {
    const Value standard = kind.build(op->body->parameters(), *op);
    return standard.node->operands() != op->body->parameters() ||
           !computes_the_same(*standard.as<Composite>()->body, *op->body);
  } catch (const Error&) {
    return true;  // The kind does not take such operands.
  }
}

}  // namespace

bool treats_rows_alike(const Composite& op) {
  const auto found = standard_kinds().find(op.kind);
  return found != standard_kinds().end() && found->second.is_by_rows && !op.jvp && !op.vjp;
}

Value build_standard(const Composite& op, const Values& operands) {
  return standard_kinds().at(op.kind).build(operands, op);
}

Function disown_edited_composites(const Function& f) {
  if (!any_node(f, is_edited)) return f;
  return rewrite::rebuild_deeply(f, [](const NodePtr& node, const NodePtr&, Effects&) {
    if (!is_edited(*node)) return results_of(node);
    Composite op = *node->as<Composite>();
    op.kind = custom_kind(op.kind);
    return results_of(make_node(std::move(op), node->operands()));
  });
}

Function renew_algorithms(const Function& f) {
  const auto is_outdated = [](const Node& node) {
    return ops::algorithm_of(node) && is_edited(node);
  };
  if (!any_node(f, is_outdated)) return f;
  return rewrite::rebuild_deeply(f, [&](const NodePtr& node, const NodePtr&, Effects&) {
    if (!is_outdated(*node)) return results_of(node);
    return results_of(build_standard(*node->as<Composite>(), node->operands()).node);
  });
}

}  // namespace plait::transform
