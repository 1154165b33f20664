#include "schedule/fusion/rounding.hpp"

#include <algorithm>
#include <numeric>

#include "schedule/kernel_kind.hpp"

namespace plait::schedule {
namespace {

/// The sums of more would not stay in cache.
constexpr std::int64_t most_columns_rounded_together = 384;
/// The most that a product's epilogue takes at a time.
constexpr std::int64_t widest_epilogue = 32;

}  // namespace

bool can_round_in_epilogue(const Value& anchor, const Access& access, std::int64_t size) {
  const auto is_reshape = [](const ir::NodePtr& view) { return view->as<ir::Reshape>(); };
  if (!std::ranges::all_of(access.path, is_reshape)) return false;
  if (const std::optional<Product> product = Product::of(anchor)) {
    return columns_rounded_together(*product, size).has_value();
  }
  return anchor_kind(anchor) == KernelKind::window && mod(anchor.shape().back(), size) == 0;
}

std::optional<std::int64_t> columns_rounded_together(const Product& product, std::int64_t size) {
  const std::optional<std::int64_t> all = product.columns.constant();
  if (!all || *all % size != 0) return std::nullopt;
  const std::int64_t columns =
      std::min(std::lcm(std::lcm(size, widest_epilogue), product.width),
               ceil_div(product.columns, product.width).offset() * product.width);
  return columns <= most_columns_rounded_together ? std::optional(columns) : std::nullopt;
}

}  // namespace plait::schedule
