// The operands and the type rules of attention.

#include "ir/decomposable/attention.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <unordered_map>

#include "base/text.hpp"
#include "ir/build.hpp"
#include "ir/function.hpp"
#include "ir/types/type_checker.hpp"

namespace plait::ir {
namespace {

/// The queries, the keys, the values and the scale.
constexpr std::size_t required_attention_operands = AttentionOperands::scale_position + 1;

std::size_t count_before_score_operands(const Attention& op) {
  return required_attention_operands +
         std::ranges::count(std::array{op.has_query_starts, op.has_lengths, op.has_sinks}, true);
}

std::vector<Type> score_mod_parameters(const AttentionOperands& x) {
  std::vector<Type> types = {{x.wide_dtype(), {}}};
  for (const Value& operand : x.score_operands) types.push_back({operand.dtype(), {}});
  return types;
}

bool has_mask(const Attention& op) {
  return uniform_value(op.score_mod->results()[1]) != traits(DType::boolean).one;
}

bool works_on_single_elements(const NodePtr& node) {
  const bool is_leaf = node->as<Parameter>() != nullptr || node->as<Constant>() != nullptr ||
                       node->as<FromExtent>() != nullptr;
  return (is_leaf || is_elementwise(node->op())) && node->types().front().rank() == 0;
}

class AttentionRule {
 public:
  explicit AttentionRule(TypeChecker& checker) : checker_(checker) {}

  std::vector<Type> results(const Attention& op, const std::vector<Value>& operands) {
    checker_.require(
        operands.size() >= count_before_score_operands(op),
        "it takes queries, keys, values, a scale and the operands that it says it has");
    checker_.require(op.follows_ieee || !op.zeroes_nan_weights,
                     "zeroes_nan_weights needs follows_ieee");
    checker_.require(!op.follows_ieee || !has_bounds(op),
                     "with follows_ieee, the offsets must be hints, and there can be no lengths");
    const AttentionOperands x = AttentionOperands::of(op, operands);
    check_matrices(x);
    const DType wide = x.wide_dtype();
    const Shape batch = x.batch_shape();
    const Shape scores = x.scores_shape();
    check_spread(x.scale, {wide, {}}, "the scale");
    if (x.query_starts) check_spread(*x.query_starts, {DType::i64, batch}, "the queries' starts");
    if (x.lengths) check_spread(*x.lengths, {DType::i64, batch}, "the lengths");
    if (x.sinks) check_spread(*x.sinks, {wide, first_of(scores, batch.size() + 1)}, "the sinks");
    for (const Value& operand : x.score_operands) {
      check_spread(operand, {operand.dtype(), scores}, "a score operand");
    }
    check_score_mod(op, x);
    const Shape rows = first_of(scores, scores.size() - 1);
    return {{x.queries.dtype(), joined(rows, {x.values.shape().back()})}, {wide, rows}};
  }

  void check_type(const Value& x, const Type& expected, const char* noun) {
    require_dtype_and_rank(x, expected, noun);
    for (int axis = 0; axis < x.rank(); ++axis) need_extent(x, axis, expected.shape[axis], noun);
  }

  void check_region(const Region& region, const char* field, const std::vector<Type>& parameters,
                    const std::vector<Type>& results) const {
    const auto is_elementwise_region = [&] {
      return region->effects().binders.empty() && region->effects().checks.empty() &&
             std::ranges::all_of(region->nodes(), works_on_single_elements);
    };
    if (!region || !is_elementwise_region()) {
      checker_.reject(fmt::format("{} must have only elementwise ops of rank 0", field));
    }
    if (types_of(region->parameters()) == parameters && types_of(region->results()) == results) {
      return;
    }
    checker_.reject(fmt::format("{} must take {} and give {}, but takes {} and gives {}", field,
                                bracketed(parameters), bracketed(results),
                                bracketed(types_of(region->parameters())),
                                bracketed(types_of(region->results()))));
  }

 private:
  void check_score_mod(const Attention& op, const AttentionOperands& x) {
    std::vector<Type> types = {{x.wide_dtype(), {}}, {DType::boolean, {}}};
    if (op.score_mod && has_dropout(op)) types.push_back({x.wide_dtype(), {}});
    check_region(op.score_mod, "score_mod", score_mod_parameters(x), types);
    const Score score = Score::of(op.score_mod->results());
    const Value& product = op.score_mod->parameters().front();
    checker_.require(!follows_from(score.is_seen, product),
                     "whether a query sees a key must not depend on their product");
    checker_.require(
        !score.dropout || !(follows_from(*score.dropout, product) || hides_values(op)),
        "with dropout it may hide no values, and the dropout must not depend on the product");
  }

  void check_matrices(const AttentionOperands& x) {
    for (const Value& operand : {x.queries, x.keys, x.values}) {
      checker_.require(is_float(operand.dtype()), "the queries, keys and values must be floats");
    }
    checker_.require(x.queries.rank() >= 3,
                     "the queries must be [batch..., group, queries, width]");
    const Shape batch = first_of(x.queries.shape(), x.queries.rank() - 3);
    checker_.require(x.keys.rank() == x.queries.rank() - 1 && x.values.rank() == x.keys.rank(),
                     "the keys and the values must have one axis fewer than the queries");
    const Expr& keys = x.keys.shape().end()[-2];
    check_type(x.keys, {x.keys.dtype(), joined(batch, {keys, x.queries.shape().back()})},
               "the keys");
    check_type(x.values, {x.values.dtype(), joined(batch, {keys, x.values.shape().back()})},
               "the values");
  }

  /// Each extent of `x` is that of `whole`, or 1.
  void check_spread(const Value& x, const Type& whole, const char* noun) {
    require_dtype_and_rank(x, whole, noun);
    for (int axis = 0; axis < x.rank(); ++axis) {
      if (x.shape()[axis] != 1) need_extent(x, axis, whole.shape[axis], noun);
    }
  }

  void require_dtype_and_rank(const Value& x, const Type& expected, const char* noun) const {
    if (x.dtype() == expected.dtype && x.rank() == expected.rank()) return;
    checker_.reject(
        fmt::format("{} must be {}, not {}", noun, to_string(expected), to_string(x.type())));
  }

  void need_extent(const Value& x, int axis, const Expr& extent, const char* noun) {
    checker_.need(Check::Relation::equal, x.shape()[axis], extent,
                  [&] { return fmt::format("axis {} of {}", axis, noun); });
  }

  TypeChecker& checker_;
};

}  // namespace

AttentionOperands AttentionOperands::of(const Attention& op, const std::vector<Value>& operands) {
  auto next = operands.begin();
  AttentionOperands named = {*next++, *next++, *next++, *next++};
  if (op.has_query_starts) named.query_starts = *next++;
  if (op.has_lengths) named.lengths = *next++;
  if (op.has_sinks) named.sinks = *next++;
  named.score_operands.assign(next, operands.end());
  return named;
}

AttentionOperands AttentionOperands::of(const Node& attention) {
  const std::vector<Value>& all = attention.operands();
  const std::size_t others = attention.as<Attention>() != nullptr ? 0 : AttentionResiduals::count;
  return of(*attention_of(attention), first_of(all, all.size() - others));
}

AttentionResiduals AttentionResiduals::of(const std::vector<Value>& operands) {
  const std::vector<Value> given = rest_of(operands, operands.size() - count);
  return {given[0], given[1], given[2], given[3]};
}

const Attention* attention_of(const Node& node) {
  const auto* backward = node.as<AttentionBackward>();
  return backward != nullptr ? &backward->forward : node.as<Attention>();
}

std::vector<Value> AttentionOperands::in_order() const {
  std::vector<Value> operands = {queries, keys, values, scale};
  for (const std::optional<Value>& optional : {query_starts, lengths, sinks}) {
    if (optional) operands.push_back(*optional);
  }
  return joined(std::move(operands), score_operands);
}

Shape AttentionOperands::scores_shape() const {
  return joined(first_of(queries.shape(), queries.rank() - 1), {keys.shape().end()[-2]});
}

bool has_bounds(const Attention& op) {
  return op.has_lengths || (!op.offsets_are_hints && (op.causal_offset || op.window_offset));
}

bool hides_values(const Attention& op) {
  return !op.follows_ieee && (has_mask(op) || has_bounds(op));
}

bool may_have_padding(const Attention& op, const AttentionOperands& operands) {
  if (!hides_values(op)) return false;
  const Shape scores = operands.scores_shape();
  return has_mask(op) || op.has_lengths || op.has_query_starts ||
         (op.window_offset && !op.offsets_are_hints) ||
         (op.causal_offset &&
          !prove_less_equal(scores.back(), scores.end()[-2] + *op.causal_offset));
}

NodePtr make_attention(Attention op, const AttentionOperands& operands) {
  op.has_query_starts = operands.query_starts.has_value();
  op.has_lengths = operands.lengths.has_value();
  op.has_sinks = operands.sinks.has_value();
  return make_node(std::move(op), operands.in_order());
}

Score Score::of(const std::vector<Value>& results) {
  return {results[0], results[1], results.size() > 2 ? std::optional(results[2]) : std::nullopt};
}

std::vector<Value> Score::in_order() const {
  return dropout ? std::vector{value, is_seen, *dropout} : std::vector{value, is_seen};
}

bool has_dropout(const Attention& op) { return op.score_mod->results().size() > 2; }

bool follows_from(const Value& result, const Value& parameter) {
  const Function steps({}, {result});
  return std::ranges::count(steps.nodes(), parameter.node) > 0;
}

Region trace_score_mod(const AttentionOperands& operands, const ScoreTrace& trace) {
  return trace_region(score_mod_parameters(operands), [&](const std::vector<Value>& stand_ins) {
    return trace(stand_ins.front(), rest_of(stand_ins, 1)).in_order();
  });
}

std::vector<Value> map_elementwise(const Function& region, const std::vector<Value>& arguments) {
  std::unordered_map<Value, Value> copies;
  for (std::size_t i = 0; i < arguments.size(); ++i) copies[region.parameters()[i]] = arguments[i];
  const auto copies_of = [&](std::vector<Value> values) {
    for (Value& x : values) x = copies.at(x);
    return values;
  };
  for (const NodePtr& node : region.nodes()) {
    if (node->as<Parameter>() != nullptr) continue;
    std::vector<Value> operands = copies_of(node->operands());
    Shape shape;
    for (const Value& operand : operands) shape = broadcast_shape(shape, operand.shape());
    for (Value& operand : operands) operand = broadcast_to(operand, shape);
    copies[{node, 0}] = make(node->op(), std::move(operands));
  }
  return copies_of(region.results());
}

std::vector<Type> Attention::infer(TypeChecker& checker) const {
  return AttentionRule(checker).results(*this, checker.operands());
}

std::vector<Type> AttentionBackward::infer(TypeChecker& checker) const {
  const std::vector<Value>& all = checker.operands();
  checker.require(all.size() > AttentionResiduals::count,
                  "it takes the operands of an attention, its results and their cotangents");
  const std::vector<Value> operands = first_of(all, all.size() - AttentionResiduals::count);
  AttentionRule rule(checker);
  const std::vector<Type> results = rule.results(forward, operands);
  for (std::size_t i = 0; i < AttentionResiduals::count; ++i) {
    rule.check_type(all[operands.size() + i], results[i % results.size()],
                    i < results.size() ? "a result of the attention" : "a cotangent");
  }

  const auto floats_of = [](std::vector<Type> types) {
    std::erase_if(types, [](const Type& type) { return !is_float(type.dtype); });
    return types;
  };
  const std::vector<Type> parameters = types_of(forward.score_mod->parameters());
  rule.check_region(score_vjp, "score_vjp", joined(parameters, {parameters.front()}),
                    floats_of(parameters));
  const AttentionOperands x = AttentionOperands::of(forward, operands);
  return floats_of(types_of(
      joined({x.queries, x.keys, x.values}, rest_of(operands, required_attention_operands))));
}

}  // namespace plait::ir
