#include "optimize/simplify/merge_common_subexpressions.hpp"

#include <unordered_set>

#include "ir/packed/rounded_blocks.hpp"
#include "rewrite/rebuild.hpp"

namespace plait::optimize {
namespace {

constexpr std::string_view rule_name = "merge_common_subexpressions";

struct HashOfComputation {
  std::size_t operator()(const ir::NodePtr& node) const {
    std::size_t hash = ir::is_rounding(*node) ? 0 : ir::hash_op(node->op());
    for (const ir::Value& x : node->operands()) hash = mix_hash(hash, std::hash<ir::Value>{}(x));
    return hash;
  }
};

struct SameComputation {
  bool operator()(const ir::NodePtr& a, const ir::NodePtr& b) const {
    if (a->operands() != b->operands()) return false;
    // Each product builds its own body for the rounding of an operand that they all share.
    if (!ir::is_rounding(*a)) return ir::same_op(a->op(), b->op());
    return name_of(a->op()) == name_of(b->op()) && a->types() == b->types();
  }
};

ir::Function merge_in_one_region(const ir::Function& f, rewrite::Control& control) {
  std::unordered_set<ir::NodePtr, HashOfComputation, SameComputation> computed(f.nodes().size());
  return rewrite::rebuild(f, [&](const ir::NodePtr& node, const ir::Node& /*original*/) {
    const auto [first, is_new] = computed.insert(node);
    if (is_new || !control.allows(rule_name)) return ir::results_of(node);
    control.record(rule_name, *node);
    return ir::results_of(*first);
  });
}

}  // namespace

ir::Function merge_common_subexpressions(const ir::Function& f, rewrite::Control& control) {
  control.introduce(rule_name);
  return rewrite::in_every_region(
      f, [&](const ir::Function& region) { return merge_in_one_region(region, control); });
}

}  // namespace plait::optimize
