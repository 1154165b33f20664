#include "transform/call_keys.hpp"

#include <algorithm>

#include "ir/build.hpp"
#include "ir/control/control.hpp"
#include "ops/random.hpp"
#include "rewrite/rebuild.hpp"

namespace plait::transform {
namespace {

using namespace ir;

bool draws_within(const Node& node) {
  return std::ranges::any_of(regions_of(node.op()),
                             [](const auto& field) { return draws(*field.second); });
}

/// `f` with a parameter of `shape` at `position`, which broadcasts to the keys.
Function with_keys_at(const Function& f, std::size_t position, const Shape& shape) {
  const Value given = parameter("call keys", {DType::u64, shape});
  const Value keys = broadcast_to(given, {2});
  const auto pass_keys = [&](const NodePtr& node, const NodePtr&, Effects& effects) {
    if (ops::is_call_keys(*node)) return std::vector{keys};
    if (!draws_within(*node)) return results_of(node);
    const auto enter = [&](const Region& region) {
      // A composite's rules have more parameters after those of its operands.
      const bool is_composite = node->as<Composite>() != nullptr;
      const std::size_t end = (is_composite ? node->operands() : region->parameters()).size();
      return std::make_shared<const Function>(with_keys_at(*region, end, {2}));
    };
    return make_control(with_regions(node->op(), enter), joined(node->operands(), {keys}), effects);
  };
  const Function keyed = rewrite::rebuild_with_effects(f, pass_keys);
  std::vector<Value> parameters = f.parameters();
  parameters.insert(parameters.begin() + static_cast<std::ptrdiff_t>(position), given);
  return {std::move(parameters), keyed.results(), keyed.effects()};
}

/// The importer joined the two words that it had derived from the seed, whereas tensor code splits
/// a u64. So only the importer's keys are concats.
std::optional<Array> seed_of_fixed_draw(const Node& node) {
  const auto* op = node.as<Composite>();
  if (op == nullptr || (op->kind != "uniform" && op->kind != "normal") ||
      node.operands().size() != 1 || node.operands()[0].as<Concat>() == nullptr) {
    return std::nullopt;
  }
  const Function derivation({}, node.operands());
  for (const NodePtr& source : derivation.nodes()) {
    const auto* seed = source->as<Constant>();
    if (seed != nullptr && source->types()[0] == Type{DType::u32, {2}}) return seed->value;
  }
  return std::nullopt;
}

}  // namespace

bool draws(const Function& f) { return any_node(f, ops::is_call_keys); }

Function with_keys_parameter(const Function& f) {
  return with_keys_at(f, f.parameters().size(), {2});
}

Function with_key_parameter(const Function& f) {
  return with_keys_at(f, f.parameters().size(), {});
}

Function raise_fixed_draws(const Function& f) {
  if (!any_node(f, [](const Node& node) { return seed_of_fixed_draw(node).has_value(); })) return f;
  return rewrite::rebuild_deeply(f, [](const NodePtr& node, const NodePtr&, Effects&) {
    const std::optional<Array> seed = seed_of_fixed_draw(*node);
    if (!seed) return results_of(node);
    const bool has_seed = seed->to_vector<std::uint32_t>() !=
                          ops::random_key(ops::no_seed).to_vector<std::uint32_t>();
    return results_of(with_operands(node, {ops::key_for_this_call(node->operands()[0], has_seed)}));
  });
}

}  // namespace plait::transform
