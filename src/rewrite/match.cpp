// The search for a match, and what can be asked of one.

#include <algorithm>

#include "base/error.hpp"
#include "rewrite/pattern.hpp"

namespace plait::rewrite {

using ir::NodePtr;
using ir::Value;

namespace {

bool commutes(const Value& x) {
  if (const auto* binary = x.as<ir::Binary>()) return row_of(binary->kind).commutes;
  const auto* compare = x.as<ir::Compare>();
  return compare != nullptr &&
         (compare->kind == CompareOp::equal || compare->kind == CompareOp::not_equal);
}

}  // namespace

// Backtracks over the ways of each part. It recurses once for each part of the pattern.
bool Match::solve(Goals goals, const std::function<bool(const Match&)>& accept) {
  if (goals.empty()) return has_no_other_uses() && accept(*this);
  const Pattern& pattern = *goals.back().first;
  const Value& value = *goals.back().second;
  goals.pop_back();
  const Value* earlier = find(pattern);
  if ((earlier != nullptr && *earlier != value) || !pattern.admits(value, facts_)) return false;

  const auto solve_with = [&](const Goals& way) {
    Goals deeper = goals;
    deeper.insert(deeper.end(), way.rbegin(), way.rend());
    return solve(std::move(deeper), accept);
  };
  captures_.emplace_back(&pattern, &value);
  const bool solved = pattern.parts_.empty()
                          ? solve(std::move(goals), accept)
                          : std::ranges::any_of(ways(pattern, value), solve_with);
  captures_.pop_back();
  return solved;
}

std::vector<Match::Goals> Match::ways(const Pattern& pattern, const Value& value) const {
  const std::vector<Pattern>& parts = pattern.parts_;
  std::vector<Goals> all;
  if (pattern.form_ == Pattern::Form::choice) {
    for (const Pattern& part : parts) all.push_back({{&part, &value}});
  } else if (pattern.form_ == Pattern::Form::views) {
    for (const Value* x = &value;; x = &x->operand(0)) {
      all.push_back({{&parts.front(), x}});
      const bool is_shared = pattern.single_use_ && x != &value && facts_.use_count(*x) != 1;
      if (!is_view(x->node->op()) || is_shared) break;
    }
    std::ranges::reverse(all);
  } else {
    const bool in_either_order =
        pattern.order_ == Pattern::Order::either ||
        (pattern.order_ == Pattern::Order::either_if_commuting && commutes(value));
    all.resize(in_either_order ? 2 : 1);
    for (std::size_t i = 0; i < parts.size(); ++i) {
      all[0].emplace_back(&parts[i], &value.operand(i));
      if (in_either_order) all[1].emplace_back(&parts[i], &value.operand(parts.size() - 1 - i));
    }
  }
  return all;
}

bool Match::has_no_other_uses() const {
  return std::ranges::all_of(captures_, [&](const auto& capture) {
    const Pattern& pattern = *capture.first;
    const Value& value = *capture.second;
    if (!pattern.single_use_ || facts_.use_count(value) == 1) return true;
    const auto is_this = [&](const auto& other) { return other.first->id_ == pattern.id_; };
    if (std::ranges::count_if(captures_, is_this) == 1) return false;
    std::ptrdiff_t within = 0;
    for (const NodePtr& node : nodes()) within += std::ranges::count(node->operands(), value);
    return within == facts_.use_count(value);
  });
}

const Value* Match::find(const Pattern& part) const {
  for (const auto& [pattern, value] : captures_) {
    if (pattern->id_ == part.id_) return value;
  }
  return nullptr;
}

const Value& Match::operator[](const Pattern& part) const {
  const Value* value = find(part);
  if (value == nullptr) {
    fail("a rule asks for a capture that is not in its pattern, or did not match");
  }
  return *value;
}

std::vector<NodePtr> Match::views_at(std::size_t capture) const {
  std::vector<NodePtr> passed;
  if (captures_[capture].first->form_ != Pattern::Form::views) return passed;
  // A pattern's first part is captured right after it.
  const Value& source = *captures_[capture + 1].second;
  for (const Value* x = captures_[capture].second; *x != source; x = &x->operand(0)) {
    passed.push_back(x->node);
  }
  std::ranges::reverse(passed);
  return passed;
}

std::vector<NodePtr> Match::views(const Pattern& part) const {
  for (std::size_t i = 0; i < captures_.size(); ++i) {
    if (captures_[i].first->id_ == part.id_ && part.form_ == Pattern::Form::views) {
      return views_at(i);
    }
  }
  fail("a rule asks for the views of what is not a viewed() part of its match");
}

std::vector<NodePtr> Match::nodes() const {
  std::vector<NodePtr> covered = {root().node};
  for (std::size_t i = 0; i < captures_.size(); ++i) {
    const auto [pattern, value] = captures_[i];
    const bool is_parameter = value->as<ir::Parameter>() != nullptr;
    if (pattern->form_ == Pattern::Form::node && !is_parameter) covered.push_back(value->node);
    covered = ir::joined(std::move(covered), views_at(i));
  }
  std::ranges::sort(covered, {}, &ir::Node::serial);
  covered.erase(std::ranges::unique(covered).begin(), covered.end());
  return covered;
}

std::vector<Value> Match::inputs() const {
  const std::vector<NodePtr> covered = nodes();
  const auto is_covered = [&](const Value& x) { return std::ranges::count(covered, x.node) > 0; };
  std::vector<Value> outside;
  const auto add = [&](const Value& x) {
    if (!is_covered(x) && std::ranges::count(outside, x) == 0) outside.push_back(x);
  };
  for (const auto& [pattern, value] : captures_) {
    if (!pattern->parts_.empty()) continue;
    add(*value);
    if (is_covered(*value)) std::ranges::for_each(value->node->operands(), add);
  }
  return outside;
}

}  // namespace plait::rewrite
