// The jvp rules of composites: a custom one, else one of those here, else that of the body. Each
// here is written in the order whose transpose does the least work.

#include <algorithm>
#include <map>
#include <numbers>

#include "ir/composite.hpp"
#include "ops/layers/activation.hpp"
#include "ops/layers/loss.hpp"
#include "ops/layers/normalization.hpp"
#include "transform/autodiff/guarded.hpp"
#include "transform/autodiff/linear.hpp"

namespace plait::transform {
namespace {

using namespace ir;

Value exp(const Value& x) { return unary(UnaryOp::exp, x); }

/// A composite's first operand, its first result and the tangent of that operand, all widened.
struct Point {
  Value x;
  Value y;
  Value d;
  const AxisList& axes;
  const Perturbed& at;

  [[nodiscard]] Value sum(const Value& terms) const {
    return reduce(BinaryOp::add, terms, axes, true);
  }
};

Tangents detach_rule(const Point& /*p*/) { return {std::nullopt}; }

Tangents relu_rule(const Point& p) {
  return {only_where(compare(CompareOp::greater, p.y, like(p.y, 0)), p.d)};
}

/// Like relu's, it reads the result, so the operand need not be kept.
Tangents relu6_rule(const Point& p) {
  const auto bound = [&](int which) { return cast(p.at.operand(which), p.y.dtype()); };
  return {only_where(binary(BinaryOp::bit_and, compare(CompareOp::greater, p.y, bound(1)),
                            compare(CompareOp::less, p.y, bound(2))),
                     p.d)};
}

Tangents sigmoid_rule(const Point& p) { return {guarded_mul(p.d, p.y * (like(p.y, 1) - p.y))}; }
Tangents softplus_rule(const Point& p) { return {guarded_mul(p.d, ops::sigmoid(p.x))}; }

Tangents gelu_rule(const Point& p) {
  const Value& x = p.x;
  // By the other tail, so that it shares nothing with the result: to compute an erf again is
  // cheaper than to keep it for the backward pass.
  const Value tail = unary(UnaryOp::erf, x * like(x, -1 / std::numbers::sqrt2)) + like(x, 1);
  const Value density =
      exp(x * x * like(x, -0.5)) * like(x, std::numbers::inv_sqrtpi / std::numbers::sqrt2);
  return {guarded_mul(p.d, tail * like(x, -0.5) + like(x, 1) + x * density)};
}

Tangents gelu_tanh_rule(const Point& p) {
  const Value& x = p.x;
  const Value gate =
      ops::sigmoid(x * (x * x * like(x, 2 * ops::gelu_cubic) + like(x, 2 * ops::gelu_linear)));
  // The gate's slope comes first: it is 0 before the cube can overflow.
  const Value bend = gate * (like(x, 1) - gate) * x;
  const Value slope =
      gate + bend * like(x, 2 * ops::gelu_linear) + bend * x * x * like(x, 6 * ops::gelu_cubic);
  return {guarded_mul(p.d, slope)};
}

Tangents softmax_rule(const Point& p) {
  const Value weighted = guarded_mul(p.d, p.y);
  return {weighted + guarded_mul(broadcast_to(-p.sum(weighted), p.y.shape()), p.y)};
}

Tangents log_softmax_rule(const Point& p) { return {p.d + -p.sum(guarded_mul(p.d, exp(p.y)))}; }

Tangents standardize_rule(const Point& p) {
  const Value scale = p.at.result(1);
  const Value scaled = p.d * scale;
  const Value shrink = -mean(p.y * scaled, p.axes, true);
  return {scaled + -mean(scaled, p.axes, true) + p.y * shrink, scale * shrink};
}

Tangents cross_entropy_rule(const Point& p) {
  const int axis = p.axes.front();
  const Value targets = ops::checked_targets(p.x, p.at.operand(1), axis);
  const Value is_target =
      compare(CompareOp::equal, positions(p.x.shape(), axis, targets.dtype()), targets);
  const Value slope = ops::softmax(p.x, p.axes) - cast(is_target, p.x.dtype());
  return {reduce(BinaryOp::add, guarded_mul(p.d, slope), p.axes)};
}

using Rule = Tangents (*)(const Point&);

/// Each kind needs a row in standard_composites.cpp, which checks that a file has its true body.
Rule standard_rule(std::string_view kind) {
  static const std::map<std::string_view, Rule> rules = {
      {"detach", detach_rule},
      {"relu", relu_rule},
      {"relu6", relu6_rule},
      {"sigmoid", sigmoid_rule},
      {"softplus", softplus_rule},
      {"gelu", gelu_rule},
      {"gelu_tanh", gelu_tanh_rule},
      {"softmax", softmax_rule},
      {"log_softmax", log_softmax_rule},
      {"standardize", standardize_rule},
      {"sparse_cross_entropy", cross_entropy_rule},
  };
  const auto found = rules.find(kind);
  return found == rules.end() ? nullptr : found->second;
}

Tangents by_standard_rule(Rule rule, const Composite& op, const Perturbed& at) {
  const auto widen = [](const Value& x) { return cast(x, widened(x.dtype())); };
  const Value d = present(at.tangents).front();
  Tangents tangents = rule({widen(at.operand(0)), widen(at.result()), widen(d), op.axes, at});
  if (Tangent& first = tangents.front()) first = cast(*first, at.result().dtype());
  return tangents;
}

/// The results are those of a copy of the body.
Dual by_body(const Function& body, const Perturbed& at) {
  const Tangents seeds = stand_ins(at.tangents);
  const Dual dual = tangents_of(body, body.parameters(), seeds, at.wanted, at.purpose);
  const Tangents copies = substituted(
      joined(Tangents(dual.results.begin(), dual.results.end()), dual.tangents),
      joined(body.parameters(), present(seeds)), joined(at.node->operands(), present(at.tangents)));
  return {present(first_of(copies, at.wanted.size())), rest_of(copies, at.wanted.size())};
}

/// `given` has a tangent for each operand that the rule covers.
Tangents by_custom_rule(const Composite& op, const NodePtr& node, const Tangents& given,
                        bool uses_vjp, Purpose purpose) {
  const std::vector<Value> primals = joined(node->operands(), results_of(node));
  const std::vector<Value> tangents =
      with_zeros(given, {primals.begin(), primals.begin() + std::ssize(given)});
  const auto as_tangents = [](const std::vector<Value>& all) {
    return Tangents(all.begin(), all.end());
  };
  if (!uses_vjp) return as_tangents(inline_call(*op.jvp, joined(primals, tangents)));
  if (purpose == Purpose::transpose) return awaiting_transpose(*op.vjp, node, tangents);
  const Tangents arguments = joined(as_tangents(primals), Tangents(node->types().size()));
  const Tangents all = transpose_call(*op.vjp, arguments, given);
  return {all.begin() + std::ssize(primals), all.end()};
}

/// The custom rule for the operands that it covers, and the body for the others.
Tangents by_rule_and_body(const Composite& op, const Perturbed& at) {
  const bool uses_vjp = op.vjp && (at.purpose == Purpose::transpose || !op.jvp);
  const std::ptrdiff_t primals = std::ssize(at.tangents) + std::ssize(at.node->types());
  const std::ptrdiff_t covered =
      uses_vjp ? std::ssize(op.vjp->results()) : std::ssize(op.jvp->parameters()) - primals;
  const Tangents given(at.tangents.begin(), at.tangents.begin() + covered);
  Perturbed others = at;
  std::fill_n(others.tangents.begin(), covered, std::nullopt);

  Tangents sum = present(others.tangents).empty() ? Tangents(at.node->types().size())
                                                  : by_body(*op.body, others).tangents;
  if (present(given).empty()) return sum;
  const Tangents ruled = by_custom_rule(op, at.node, given, uses_vjp, at.purpose);
  std::ranges::transform(sum, ruled, sum.begin(), plus);
  return sum;
}

}  // namespace

Dual jvp_rule(const Composite& op, const Perturbed& at) {
  const Values results = results_of(at.node);
  if (op.jvp || op.vjp) return {results, by_rule_and_body(op, at)};
  if (const std::optional<BinaryOp> kind = guarded_op(*at.node)) {
    return {results, {jvp_rule(Binary{*kind}, at)}};
  }
  if (const Rule rule = standard_rule(op.kind); rule && present(rest_of(at.tangents, 1)).empty()) {
    return {results, by_standard_rule(rule, op, at)};
  }
  return jvp_of_body(*op.body, at);
}

Tangents awaiting_transpose(const Function& vjp, const NodePtr& node,
                            const std::vector<Value>& tangents) {
  const std::vector<Value> results = results_of(node);
  const std::vector<Value> primals = joined(node->operands(), results);
  // It takes only the primals that the rule reads, since a loop has to save them all.
  const Values used = extract(vjp, vjp.results(), [](const Value&) { return false; }).operands;
  const Mask is_read = mask_of(first_of(vjp.parameters(), primals.size()),
                               [&](const Value& x) { return std::ranges::count(used, x) > 0; });
  const Values read = marked(primals, is_read);
  const std::vector<Value> operands = joined(read, tangents);
  const std::vector<Type> types = types_of(results);
  const auto body = [&](const std::vector<Value>&) {
    return with_zeros(Tangents(results.size()), results);
  };
  const auto rule = [&](const std::vector<Value>& given) {
    const Values known = with_zeros(scattered(is_read, first_of(given, read.size())), primals);
    const std::vector<Value> cotangents(given.end() - std::ssize(results), given.end());
    return joined(with_zeros(Tangents(read.size()), read),
                  inline_call(vjp, joined(known, cotangents)));
  };
  const Composite op = {
      .kind = "custom_tangent",
      .body = trace_region(types_of(operands), body),
      .vjp = trace_region(joined(types_of(operands), joined(types, types)), rule)};
  const Values pending = results_of(make_node(op, operands));
  return {pending.begin(), pending.end()};
}

Dual jvp_of_body(const Function& body, const Perturbed& at) {
  Dual dual = by_body(body, at);
  // The node stays, for those who know it, unless a loop would then run twice.
  if (!has_control_flow(body)) dual.results = results_of(at.node);
  return dual;
}

}  // namespace plait::transform
