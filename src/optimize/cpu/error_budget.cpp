#include "optimize/cpu/error_budget.hpp"

#include <algorithm>
#include <bit>
#include <map>

#include "ir/control/extent_sources.hpp"
#include "ir/packed/factors.hpp"
#include "ir/packed/panels.hpp"
#include "ir/packed/winograd.hpp"

namespace plait::optimize {
namespace {

constexpr double negligible_share = 0.01;
/// A symbol's likely size may be far too small, as for the samples of a sound. So a product must be
/// negligible at this size as well.
constexpr std::int64_t large_size = 1 << 13;
/// The operations in whose time a weight comes from memory.
constexpr double operations_for_a_weight = 22;

/// A layer's squared error grows with the size of its blocks, and those of the layers add up. If
/// the sizes of all F(4x4) layers sum to this, a plain chain of them errs by about 1.3e-3.
constexpr std::size_t sum_of_winograd_blocks = 1024;
/// With shorter blocks, i16 is hardly faster than f32.
constexpr std::size_t shortest_winograd_block = 32;

/// In operations, with each symbol at least `least`.
double work_of(const ir::Node* product, std::int64_t least = 0) {
  const auto count = [&](const ir::Shape& shape) {
    double elements = 1;
    for (const ir::Expr& extent : shape) {
      std::set<ir::Symbol> symbols;
      collect_symbols(extent, symbols);
      sym::Substitution sizes;
      for (const ir::Symbol& x : symbols) {
        sizes.emplace(x, std::max(likely(x), std::min(least, x.bounds().highest)));
      }
      elements *= static_cast<double>(likely(substitute(extent, sizes)));
    }
    return elements;
  };
  const ir::Factors factors = ir::Factors::of(*product);
  const ir::Shape& right = factors.right.shape();
  return std::max(
      2 * count(product->types().front().shape) * count(ir::pick(right, factors.depth_axes())),
      count(right) * operations_for_a_weight);
}

/// The smallest products, as far as they are negligible together. Equal ones are treated alike.
std::unordered_set<const ir::Node*> negligible(const std::vector<const ir::Node*>& products,
                                               std::int64_t least_size) {
  std::map<double, std::vector<const ir::Node*>> by_work;
  double spare = 0;
  for (const ir::Node* product : products) {
    const double work = work_of(product, least_size);
    by_work[work].push_back(product);
    spare += work * negligible_share;
  }
  std::unordered_set<const ir::Node*> found;
  for (const auto& [work, equals] : by_work) {
    spare -= work * static_cast<double>(equals.size());
    if (spare < 0) break;
    found.insert(equals.begin(), equals.end());
  }
  return found;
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
  const auto for_large_inputs = negligible(products, large_size);
  for (const ir::Node* product : negligible(products, 0)) {
    if (for_large_inputs.contains(product)) in_f32_.insert(product);
  }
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
