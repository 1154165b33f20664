#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "ir/node.hpp"

namespace plait::rewrite {

/// Which rewrites may happen: the means to find the one behind a wrong result.
struct Control {
  /// The names of the rules that are turned off.
  std::set<std::string, std::less<>> disabled;
  /// Counts down with each rewrite; at 0, rewriting stops. Unset, there is no limit.
  std::optional<std::int64_t> rewrites_left;
  /// Told of each rewrite: the rule's name, and the node that it replaces.
  std::function<void(std::string_view, const ir::Node&)> observer;
  /// If set, it gains the name of each rule that a pass has, whether or not that applies.
  std::set<std::string>* known_rules = nullptr;

  void introduce(std::string_view rule) const {
    if (known_rules != nullptr) known_rules->emplace(rule);
  }

  [[nodiscard]] bool allows(std::string_view rule) const {
    return rewrites_left.value_or(1) > 0 && !disabled.contains(rule);
  }

  void record(std::string_view rule, const ir::Node& replaced) {
    if (rewrites_left) --*rewrites_left;
    if (observer) observer(rule, replaced);
  }
};

}  // namespace plait::rewrite
