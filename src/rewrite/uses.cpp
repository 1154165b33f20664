#include "rewrite/uses.hpp"

namespace plait::rewrite {

Uses::Uses(const ir::Function& f) {
  const auto add = [&](const ir::Node* consumer, const std::vector<ir::Value>& values) {
    for (int position = 0; position < std::ssize(values); ++position) {
      uses_[values[position]].push_back({consumer, position});
    }
  };
  for (const ir::NodePtr& node : f.nodes()) add(node.get(), node->operands());
  add(nullptr, f.results());
}

const std::vector<Use>& Uses::of(const ir::Value& value) const {
  static const std::vector<Use> none;
  const auto found = uses_.find(value);
  return found == uses_.end() ? none : found->second;
}

int Uses::count(const ir::Value& value) const { return static_cast<int>(of(value).size()); }

bool Uses::is_result(const ir::Value& value) const {
  const std::vector<Use>& uses = of(value);
  return !uses.empty() && uses.back().consumer == nullptr;
}

}  // namespace plait::rewrite
