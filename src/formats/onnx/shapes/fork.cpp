#include "formats/onnx/shapes/fork.hpp"

#include <algorithm>

#include "formats/onnx/errors.hpp"
#include "formats/onnx/proto/order.hpp"
#include "ir/control/control.hpp"

namespace plait::onnx {
namespace {

bool has_known_elements(Tracker& tracker, const Value& x) {
  const auto is_known = [](const Known& entry) { return !std::holds_alternative<Unknown>(entry); };
  const std::vector<Known>* elements = tracker.elements(x);
  return elements != nullptr && std::ranges::any_of(*elements, is_known);
}

/// A list of two lengths would have neither after the branches.
bool can_share_a_type(const Value& a, const Value& b) {
  return std::ranges::equal(a.shape(), b.shape(), [](const Expr& x, const Expr& y) {
    return x == y || !x.constant() || !y.constant();
  });
}

}  // namespace

Fork::Way::Way(const Scope& outer, bool branch)
    : region(outer.region_.inner(open.effects)), scope(outer, region, branch) {}

Fork::Fork(Scope& scope) : scope_(scope), yes_(scope, true), no_(scope, false) {
  for (std::size_t i = scope.next_; i < scope.order_.size(); ++i) {
    for (const std::string_view name : names_read_by(*scope.order_[i])) last_reads_[name] = i;
  }
  for (const ValueInfoProto& output : scope.graph_.outputs) {
    last_reads_[output.name] = scope.order_.size();
  }
}

bool Fork::import(const Value& condition) {
  ModelState& model = scope_.region_.model;
  const std::int64_t allowance = model.allowance;
  const auto draws = model.draws;
  try {
    advance_until_joined();
    join(condition);
    return true;
  } catch (const Error&) {
    // Unless it has run out, the work is given back: no node fails to fork twice.
    if (model.allowance >= 0) model.allowance = allowance;
    model.draws = draws;
    return false;
  }
}

void Fork::advance(Way& way) {
  try {
    way.scope.advance();
  } catch (const Unsupported&) {
    throw;
  } catch (const Error& error) {
    way.fault = error.what();
  }
}

void Fork::advance_until_joined() {
  advance(yes_);
  advance(no_);
  while (!yes_.fault || !no_.fault) {
    // They are one way, if the other has a fault.
    Way& first = yes_.fault ? no_ : yes_;
    Way& second = no_.fault ? yes_ : no_;
    const std::size_t position = first.scope.next_;
    const bool are_level = position == second.scope.next_;
    if (are_level && (position == scope_.order_.size() || can_join(first, second))) return;
    advance(position <= second.scope.next_ ? first : second);
  }
  throw Error(yes_.fault.value_or(""));
}

std::vector<std::string_view> Fork::live_names(const Way& way) const {
  std::vector<std::string_view> names;
  for (std::size_t i = scope_.next_; i < way.scope.next_; ++i) {
    std::ranges::copy_if(scope_.order_[i]->outputs, std::back_inserter(names), [&](auto name) {
      const auto read = last_reads_.find(name);
      return !name.empty() && read != last_reads_.end() && read->second >= way.scope.next_;
    });
  }
  return names;
}

bool Fork::can_join(Way& first, Way& second) const {
  return std::ranges::all_of(live_names(first), [&](std::string_view name) {
    const auto* a = first.scope.find(name).as<Value>();
    const auto* b = second.scope.find(name).as<Value>();
    return a != nullptr && b != nullptr && can_share_a_type(*a, *b) &&
           !has_known_elements(first.region.tracker, *a) &&
           !has_known_elements(second.region.tracker, *b);
  });
}

void Fork::join(const Value& condition) {
  Way& sound = yes_.fault ? no_ : yes_;
  Way& other = yes_.fault ? yes_ : no_;
  const std::vector<std::string_view> names = live_names(sound);
  const auto items_in = [&](const Way& way) {
    Items items;
    for (const std::string_view name : names) items.push_back(way.scope.find(name));
    return items;
  };
  Forms forms;
  forms.admit(items_in(sound), boundary_);
  if (!other.fault) forms.admit(items_in(other), boundary_);
  sound.open.results = forms.pack(items_in(sound));
  other.open.results = other.fault ? failed_branch(types_of(sound.open.results), boundary_,
                                                   *other.fault, other.open.effects)
                                   : forms.pack(items_in(other));

  const Items joined = forms.unpack(cond(condition, yes_.open, no_.open, scope_.region_.effects));
  for (std::size_t i = 0; i < names.size(); ++i) scope_.define(names[i], joined[i]);
  scope_.next_ = sound.scope.next_;
}

}  // namespace plait::onnx
