#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "ir/function.hpp"
#include "rewrite/control.hpp"
#include "rewrite/pattern.hpp"

namespace plait::rewrite {

/// A value of the matched one's type, or nothing to leave that as it is.
using Replacement = std::optional<ir::Value>;

///     const Pattern x = any();
///     const Rule rule = {"multiply_by_one", binary(BinaryOp::mul, x, uniform(1)),
///                        [=](const Match& match) { return match[x]; }};
struct Rule {
  std::string name;
  Pattern pattern;
  /// The nodes that it makes have the origin of the matched one.
  std::function<Replacement(const Match&)> replace;
  /// In its place, for a rule that also takes nodes with several results: it gives a value for
  /// each, or none. The pattern is matched against the first.
  std::function<std::vector<ir::Value>(const Match&)> replace_all = nullptr;
};

/// Rewrites `f`, with its branches and loop bodies, until no rule applies to old nodes or new. A
/// node is offered to the rules in their order, after its operands; parameters are not, nor any
/// binder but an opaque one. Throws `Error` if a replacement has the wrong type, or the rules go
/// round in circles.
ir::Function apply_rules(const ir::Function& f, const std::vector<Rule>& rules, Control& control);

/// Rewrites each node of `f` at most once, and leaves the new ones alone. So it ends even if a
/// replacement matches again, or is built on the very value that it replaces.
ir::Function apply_once(const ir::Function& f, const std::vector<Rule>& rules, Control& control);

}  // namespace plait::rewrite
