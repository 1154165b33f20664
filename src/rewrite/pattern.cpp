#include "rewrite/pattern.hpp"

#include <algorithm>
#include <atomic>

#include "base/error.hpp"
#include "ir/build.hpp"

namespace plait::rewrite {

using ir::Value;

namespace {

std::uint64_t new_capture_id() {
  static std::atomic<std::uint64_t> count = 0;
  return count++;
}

template <class T, class Kind>
Pattern::Test is_op_of_kind(Kind kind) {
  return [kind](const Value& x, const Facts&) {
    const T* op = x.as<T>();
    return op != nullptr && op->kind == kind;
  };
}

}  // namespace

Pattern::Pattern(Test test, std::vector<Pattern> operands, Order order)
    : id_(new_capture_id()),
      tests_{std::move(test)},
      operands_(std::move(operands)),
      order_(order) {}

Pattern Pattern::where(Test test) const {
  Pattern narrower = *this;
  narrower.tests_.push_back(std::move(test));
  return narrower;
}

Pattern Pattern::where(std::function<bool(const Value&)> predicate) const {
  return where([holds = std::move(predicate)](const Value& x, const Facts&) { return holds(x); });
}

bool Pattern::match(const Value& value, const Facts& facts,
                    const std::function<bool(const Match&)>& accept) const {
  // Nearly every attempt fails at the first test, before anything is allocated.
  return tests_.front()(value, facts) && Match(facts).solve({{this, &value}}, accept);
}

bool Pattern::admits(const Value& value, const Facts& facts) const {
  return (operands_.empty() || operands_.size() == value.node->operands().size()) &&
         std::ranges::all_of(tests_, [&](const Test& test) { return test(value, facts); });
}

const Value& Match::operator[](const Pattern& part) const {
  const Value* value = find(part);
  if (value == nullptr) fail("a rule asks for a capture that is not in its pattern");
  return *value;
}

const Value* Match::find(const Pattern& part) const {
  for (const auto& [pattern, value] : captures_) {
    if (pattern->id_ == part.id_) return value;
  }
  return nullptr;
}

// Backtracks over operand orders. It recurses once for each part of the pattern.
bool Match::solve(Goals goals, const std::function<bool(const Match&)>& accept) {
  if (goals.empty()) return accept(*this);
  const Pattern& pattern = *goals.back().first;
  const Value& value = *goals.back().second;
  goals.pop_back();
  const Value* earlier = find(pattern);
  if ((earlier != nullptr && *earlier != value) || !pattern.admits(value, facts_)) return false;

  const auto solve_operands = [&](bool reversed) {
    Goals deeper = goals;
    const std::size_t count = pattern.operands_.size();
    for (std::size_t i = count; i-- > 0;) {
      deeper.emplace_back(&pattern.operands_[i], &value.operand(reversed ? count - 1 - i : i));
    }
    return solve(std::move(deeper), accept);
  };
  captures_.emplace_back(&pattern, &value);
  const bool solved =
      solve_operands(false) || (pattern.order_ == Pattern::Order::either && solve_operands(true));
  captures_.pop_back();
  return solved;
}

Pattern any() {
  return Pattern([](const Value&, const Facts&) { return true; });
}

Pattern unary(UnaryOp kind, Pattern x) {
  return Pattern(is_op_of_kind<ir::Unary>(kind), {std::move(x)});
}

Pattern binary(BinaryOp kind, Pattern a, Pattern b) {
  return Pattern(is_op_of_kind<ir::Binary>(kind), {std::move(a), std::move(b)},
                 row_of(kind).commutes ? Pattern::Order::either : Pattern::Order::given);
}

Pattern elementwise() {
  return Pattern([](const Value& x, const Facts&) { return ir::is_elementwise(x.node->op()); });
}

Pattern uniform(double value) {
  return Pattern([value](const Value& x, const Facts&) {
    const std::optional<Scalar> element = ir::uniform_value(x);
    return element == Scalar::from_double(x.dtype(), value) && element->to_double() == value;
  });
}

Pattern constant(const Pattern& x) {
  return x.where([](const Value& value, const Facts& facts) { return facts.is_constant(value); });
}

Pattern single_use(const Pattern& x) {
  return x.where(
      [](const Value& value, const Facts& facts) { return facts.use_count(value) == 1; });
}

}  // namespace plait::rewrite
