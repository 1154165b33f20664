#include "optimize/cpu/error_budget.hpp"

#include <algorithm>
#include <bit>
#include <map>

#include "ir/control/extent_sources.hpp"
#include "ir/packed/panels.hpp"
#include "ir/packed/winograd.hpp"

namespace plait::optimize {
namespace {

constexpr double negligible_share = 0.01;
/// The operations in whose time a weight comes from memory.
constexpr double operations_for_a_weight = 22;

/// A layer's squared error grows with the size of its blocks, and those of the layers add up. If
/// the sizes of all F(4x4) layers sum to this, a plain chain of them errs by about 1.3e-3.
constexpr std::size_t sum_of_winograd_blocks = 1024;
/// With shorter blocks, i16 is hardly faster than f32.
constexpr std::size_t shortest_winograd_block = 32;

/// In operations.
double work_of(const ir::Node* product) {
  const auto count = [](const ir::Expr& x) { return static_cast<double>(likely(x)); };
  return std::max(count(operation_count(*product)),
                  count(product->operands()[1].type().elements()) * operations_for_a_weight);
}

bool multiplies_large_tiles(const ir::Node* product) {
  const ir::Value& points = product->operands().front();
  return is_winograd_input(points) && points.shape().front() == 4 + ir::winograd_taps - 1;
}

}  // namespace

ErrorBudget::ErrorBudget(const ir::Function& f, const Arithmetic& allowed) : allowed_(allowed) {
  if (!allowed.fast) return;
  in_f32_ = extent_sources(f);
  Products products;
  for (const ir::NodePtr& node : f.nodes()) {
    if (is_product(*node)) products.push_back(node.get());
  }
  keep_smallest(products);
  std::erase_if(products, [&](const ir::Node* x) {
    return in_f32_.contains(x) || !multiplies_large_tiles(x);
  });
  share_among_winograd_layers(products);
}

Arithmetic ErrorBudget::arithmetic_of(const ir::Node& node) const {
  Arithmetic arithmetic = allowed_;
  arithmetic.fast = allowed_.fast && !in_f32_.contains(&node);
  if (const auto found = longest_blocks_.find(&node); found != longest_blocks_.end()) {
    arithmetic.longest_block = found->second;
  }
  return arithmetic;
}

/// Equal layers are treated alike.
void ErrorBudget::keep_smallest(const Products& products) {
  std::map<double, Products> by_work;
  double spare = 0;
  for (const ir::Node* product : products) {
    by_work[work_of(product)].push_back(product);
    spare += work_of(product) * negligible_share;
  }
  for (const auto& [work, equals] : by_work) {
    spare -= work * static_cast<double>(equals.size());
    if (spare < 0) return;
    in_f32_.insert(equals.begin(), equals.end());
  }
}

void ErrorBudget::share_among_winograd_layers(const Products& products) {
  std::multimap<double, const ir::Node*> by_work;
  for (const ir::Node* product : products) by_work.emplace(work_of(product), product);
  while (by_work.size() * shortest_winograd_block > sum_of_winograd_blocks) {
    in_f32_.insert(by_work.extract(by_work.begin()).mapped());
  }
  for (const auto& [work, product] : by_work) {
    longest_blocks_[product] =
        static_cast<std::int64_t>(std::bit_floor(sum_of_winograd_blocks / by_work.size()));
  }
}

}  // namespace plait::optimize
