#include "ops/context.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "ir/build.hpp"

namespace plait::ops {
namespace {

/// What schedules are costed for, where an extent depends on data.
constexpr std::int64_t likely_extent = 32;

}  // namespace

void Context::require(Relation relation, const Expr& left, const Expr& right,
                      std::string_view what) {
  ir::Check check = {relation, left, right, std::string(what)};
  if (check.is_proved()) return;
  if (check.is_refuted()) throw Error(check.failure());
  check.subject = fmt::format("{}{}: {}", message_prefix(ir::OriginScope::current()), op_, what);
  effects_.checks.push_back(std::move(check));
}

Expr Context::extent(const Value& x, std::string_view what, std::optional<std::int64_t> lowest) {
  if (const std::optional<Expr> known = known_extent(x)) {
    if (lowest) require(Relation::less_equal, *lowest, *known, what);
    return *known;
  }
  return bind(x, what, lowest ? sym::Bounds{.lowest = *lowest} : sym::Bounds{});
}

std::optional<Expr> Context::known_extent(const Value& x) {
  if (const auto* op = x.as<ir::FromExtent>()) return op->extent;
  const std::optional<Scalar> number = uniform_value(x);
  return number ? std::optional<Expr>(number->to_integer()) : std::nullopt;
}

Value Context::extent_value(const Expr& extent) { return ir::from_extent(extent); }

Expr Context::bind(const Value& x, std::string_view what, sym::Bounds bounds) {
  // One word, as it stands in formulas: "2*Resize_size_3 + 1".
  std::string name = fmt::format("{}_{}_{}", op_, what, effects_.binders.size() + 1);
  std::ranges::replace(name, ' ', '_');
  const auto symbol = ir::Symbol::bounded(std::move(name), bounds, likely_extent);
  effects_.binders.push_back(
      ir::make_node(ir::ToExtent{symbol}, {ir::reshape(ir::cast(x, DType::i64), {})}));
  return symbol;
}

}  // namespace plait::ops
