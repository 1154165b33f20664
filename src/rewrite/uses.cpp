#include "rewrite/uses.hpp"

#include <numeric>
#include <ranges>
#include <utility>

namespace plait::rewrite {

Uses::Uses(const ir::Function& f) {
  std::vector<std::pair<std::size_t, Use>> found;
  const auto add = [&](const ir::Node* consumer, const std::vector<ir::Value>& values) {
    for (int position = 0; position < std::ssize(values); ++position) {
      found.emplace_back(number_of(values[position]), Use{consumer, position});
    }
  };
  std::size_t numbers = 1;
  for (const ir::NodePtr& node : f.nodes()) {
    first_numbers_[*node] = std::exchange(numbers, numbers + node->types().size());
    add(node.get(), node->operands());
  }
  add(nullptr, f.results());

  // A counting sort, which fills each value's range from its end.
  starts_.resize(numbers + 1);
  for (const auto& [number, use] : found) ++starts_[number];
  std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
  uses_.resize(found.size());
  for (const auto& [number, use] : std::views::reverse(found)) uses_[--starts_[number]] = use;
}

std::span<const Use> Uses::of(const ir::Value& value) const {
  const std::size_t number = number_of(value);
  return std::span(uses_).subspan(starts_[number], starts_[number + 1] - starts_[number]);
}

int Uses::count(const ir::Value& value) const { return static_cast<int>(of(value).size()); }

bool Uses::is_result(const ir::Value& value) const {
  const std::span<const Use> uses = of(value);
  return !uses.empty() && uses.back().consumer == nullptr;
}

std::size_t Uses::number_of(const ir::Value& value) const {
  const std::size_t first = first_numbers_[*value.node];
  return first == 0 ? 0 : first + value.index;
}

}  // namespace plait::rewrite
