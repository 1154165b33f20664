#include "optimize/cpu/error_budget.hpp"

#include <algorithm>
#include <bit>
#include <map>
#include <ranges>

#include "ir/control/extent_sources.hpp"
#include "ir/packed/factors.hpp"
#include "ir/packed/panels.hpp"
#include "ir/packed/winograd.hpp"
#include "optimize/cpu/sensitive_products.hpp"
#include "optimize/layout/views.hpp"
#include "optimize/quantized/round_weight_gradients.hpp"
#include "rewrite/constants.hpp"

namespace plait::optimize {
namespace {

constexpr double negligible_share = 0.01;
/// The rows that a generator makes of each latent one.
constexpr double least_expansion = 100;
/// A symbol's likely size may be far off, as for the samples of a sound. So what keeps a product in
/// f32 must hold with all symbols at 1, and at this size.
constexpr std::int64_t large_size = 1 << 13;
/// The operations in whose time a weight comes from memory.
constexpr double operations_for_a_weight = 22;

/// A layer's squared error grows with the size of its blocks, and those of the layers add up. If
/// the sizes of all F(4x4) layers sum to this, a plain chain of them errs by about 1.3e-3.
constexpr std::size_t sum_of_winograd_blocks = 1024;
/// With shorter blocks, i16 is hardly faster than f32.
constexpr std::size_t shortest_winograd_block = 32;

using NodeSet = std::unordered_set<const ir::Node*>;

/// The sizes of products, with each symbol as near to `each` as it can be.
struct Sizes {
  std::int64_t each;

  [[nodiscard]] double count(const ir::Shape& shape) const {
    double elements = 1;
    for (const ir::Expr& extent : shape) {
      std::set<ir::Symbol> symbols;
      collect_symbols(extent, symbols);
      sym::Substitution sizes;
      for (const ir::Symbol& x : symbols) {
        sizes.emplace(x, std::clamp(each, x.bounds().lowest, x.bounds().highest));
      }
      elements *= likely_count(max(substitute(extent, sizes), 1));
    }
    return elements;
  }

  /// In operations.
  [[nodiscard]] double work(const ir::Node* product) const {
    const ir::Factors factors = ir::Factors::of(*product);
    const ir::Shape& right = factors.right.shape();
    const double k = count(ir::pick(right, factors.depth_axes()));
    return std::max(2 * count(product->types().front().shape) * k,
                    count(right) * operations_for_a_weight);
  }

  /// 0 for any other node than a product.
  [[nodiscard]] double rows(const ir::Node& node) const {
    if (!is_product(node)) return 0;
    const ir::Shape& shape = node.types().front().shape;
    const auto* op = node.as<ir::Contract>();
    const std::size_t column_axes =
        op != nullptr ? op->right_rest(node.operands()[1].rank()).size() : 1;
    return count(ir::first_of(shape, shape.size() - column_axes));
  }
};

/// The smallest products, as far as they are negligible together. Equal ones are treated alike.
NodeSet negligible(const std::vector<const ir::Node*>& products, const Sizes& sizes) {
  std::map<double, std::vector<const ir::Node*>> by_work;
  double spare = 0;
  for (const ir::Node* product : products) {
    const double work = sizes.work(product);
    by_work[work].push_back(product);
    spare += work * negligible_share;
  }
  NodeSet found;
  for (const auto& [work, equals] : by_work) {
    spare -= work * static_cast<double>(equals.size());
    if (spare < 0) break;
    found.insert(equals.begin(), equals.end());
  }
  return found;
}

/// The nodes that lead to a product with far more rows than any product up to them has.
NodeSet latent(const ir::Function& f, const Sizes& sizes) {
  std::unordered_map<const ir::Node*, double> before;
  for (const ir::NodePtr& node : f.nodes()) {
    double rows = sizes.rows(*node);
    for (const ir::Value& x : node->operands()) rows = std::max(rows, before[x.node.get()]);
    before[node.get()] = rows;
  }
  std::unordered_map<const ir::Node*, double> after;
  NodeSet found;
  for (const ir::NodePtr& node : f.nodes() | std::views::reverse) {
    const double rows = std::max(after[node.get()], sizes.rows(*node));
    if (rows > before[node.get()] * least_expansion) found.insert(node.get());
    for (const ir::Value& x : node->operands())
      after[x.node.get()] = std::max(after[x.node.get()], rows);
  }
  return found;
}

/// Whether `f` has the gradient of a layer's weights: a product that sums over the rows of two
/// matrices that the call computes, or over the pixels of two images.
bool is_training_step(const ir::Function& f) {
  const NodeSet constants = rewrite::constant_nodes(f);
  const auto is_constant = [&](const ir::Value& x) { return constants.contains(x.node.get()); };
  return std::ranges::any_of(f.nodes(), [&](const ir::NodePtr& node) {
    if (!is_product(*node) || std::ranges::any_of(node->operands(), is_constant)) return false;
    const ir::Factors factors = ir::Factors::of(*node);
    const auto* op = node->as<ir::Contract>();
    if (op == nullptr) return sums_over_pixels(factors);
    const auto sums_rows = [](const ir::Value& x, const ir::AxisList& rest) {
      return !rest.empty() && is_innermost(x, rest.back());
    };
    return op->left_batch.empty() && !op->left_sum.empty() && factors.left != factors.right &&
           sums_rows(factors.left, op->left_rest(factors.left.rank())) &&
           sums_rows(factors.right, op->right_rest(factors.right.rank()));
  });
}

}  // namespace

ErrorBudget::ErrorBudget(const ir::Function& f, const Arithmetic& allowed) : allowed_(allowed) {
  if (!allowed.fast) return;
  in_f32_ = extent_sources(f);
  in_f32_.merge(sensitive_products(f));
  Products products;
  for (const ir::NodePtr& node : f.nodes()) {
    if (is_product(*node) && !in_f32_.contains(node.get())) products.push_back(node.get());
  }
  const auto keep = [&](const NodeSet& at_small_sizes, const NodeSet& at_large_sizes) {
    for (const ir::Node* product : products) {
      if (at_small_sizes.contains(product) && at_large_sizes.contains(product))
        in_f32_.insert(product);
    }
  };
  keep(negligible(products, {1}), negligible(products, {large_size}));
  for (const ir::NodePtr& node : f.nodes()) {
    if (!ir::is_winograd_output({node, 0})) continue;
    const ir::WinogradLayer layer({node, 0});
    if (!may_be_rounded(layer.tiling)) in_f32_.insert(layer.product.node.get());
  }
  allowed_.is_training = allowed.is_training || is_training_step(f);
  if (allowed_.is_training) return;
  keep(latent(f, {1}), latent(f, {large_size}));
  std::erase_if(products, [&](const ir::Node* x) {
    return in_f32_.contains(x) || !magnifies_errors(x->operands().front());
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
  for (const ir::Node* product : products)
    by_work.emplace(Sizes{large_size}.work(product), product);
  while (by_work.size() * shortest_winograd_block > sum_of_winograd_blocks) {
    in_f32_.insert(by_work.extract(by_work.begin()).mapped());
  }
  for (const auto& [work, product] : by_work) {
    longest_blocks_[product] =
        static_cast<std::int64_t>(std::bit_floor(sum_of_winograd_blocks / by_work.size()));
  }
}

}  // namespace plait::optimize
