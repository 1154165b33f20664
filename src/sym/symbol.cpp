#include <algorithm>
#include <atomic>

#include "sym/expr.hpp"

namespace plait::sym {

struct Symbol::State {
  std::string name;
  Bounds bounds;
  std::int64_t likely;
  std::optional<Expr> end;
};

Symbol::Symbol(State state) : state_(std::make_shared<const State>(std::move(state))) {
  static std::atomic<std::uint64_t> next_id = 0;
  id_ = next_id++;
}

Symbol Symbol::extent(std::string name, std::int64_t likely) {
  return bounded(std::move(name), {.lowest = 0}, likely);
}

Symbol Symbol::index(std::string name, const Expr& end) {
  const std::int64_t limit = end.bounds().highest;
  const std::int64_t highest =
      limit == Bounds{}.highest ? limit : std::max<std::int64_t>(limit, 1) - 1;
  return Symbol({std::move(name), {0, highest}, 0, end});
}

Symbol Symbol::bounded(std::string name, Bounds bounds, std::int64_t likely) {
  // Names come from files, and are printed within lines.
  std::ranges::replace(name, '\n', ' ');
  likely = std::max(bounds.lowest, std::min(likely, bounds.highest));
  return Symbol({std::move(name), bounds, likely, std::nullopt});
}

const std::string& Symbol::name() const { return state_->name; }
Bounds Symbol::bounds() const { return state_->bounds; }
std::int64_t Symbol::likely() const { return state_->likely; }

const Expr* Symbol::end() const {
  const std::optional<Expr>& end = state_->end;
  return end ? &*end : nullptr;
}

}  // namespace plait::sym
