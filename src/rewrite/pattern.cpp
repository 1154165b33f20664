#include "rewrite/pattern.hpp"

#include <algorithm>
#include <atomic>

#include "ir/build.hpp"
#include "ir/custom.hpp"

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

Pattern named_op(std::string name, bool is_custom, std::vector<Pattern> operands) {
  const auto test = [name = std::move(name), is_custom](const Value& x, const Facts&) {
    return ir::plain_name_of(x.node->op()) == name && ir::is_custom(x.node->op()) == is_custom;
  };
  return {Pattern::Form::node, test, std::move(operands), Pattern::Order::either_if_commuting};
}

bool always(const Value& /*x*/, const Facts& /*facts*/) { return true; }

}  // namespace

Pattern::Pattern(Test test, std::vector<Pattern> operands, Order order)
    : Pattern(Form::node, std::move(test), std::move(operands), order) {
  if (parts_.empty()) form_ = Form::leaf;
}

Pattern::Pattern(Form form, Test test, std::vector<Pattern> parts, Order order)
    : id_(new_capture_id()),
      form_(form),
      tests_{std::move(test)},
      parts_(std::move(parts)),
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
  return (form_ != Form::node || parts_.empty() ||
          parts_.size() == value.node->operands().size()) &&
         std::ranges::all_of(tests_, [&](const Test& test) { return test(value, facts); });
}

Pattern any() { return Pattern(always); }

Pattern op(std::string name, std::vector<Pattern> operands) {
  return named_op(std::move(name), false, std::move(operands));
}

Pattern custom(std::string name, std::vector<Pattern> operands) {
  return named_op(std::move(name), true, std::move(operands));
}

Pattern unary(UnaryOp kind, Pattern x) {
  return Pattern(is_op_of_kind<ir::Unary>(kind), {std::move(x)});
}

Pattern binary(BinaryOp kind, Pattern a, Pattern b) {
  return Pattern(is_op_of_kind<ir::Binary>(kind), {std::move(a), std::move(b)},
                 Pattern::Order::either_if_commuting);
}

Pattern elementwise() {
  return Pattern([](const Value& x, const Facts&) { return ir::is_elementwise(x.node->op()); });
}

Pattern either(Pattern first, Pattern second) {
  return {Pattern::Form::choice, always, {std::move(first), std::move(second)}};
}

Pattern viewed(Pattern source) { return {Pattern::Form::views, always, {std::move(source)}}; }

Pattern either_order(const Pattern& x) {
  Pattern looser = x;
  looser.order_ = Pattern::Order::either;
  if (x.form_ == Pattern::Form::node) return looser;
  for (Pattern& part : looser.parts_) part = either_order(part);
  return looser;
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
  Pattern narrower = x;
  narrower.single_use_ = true;
  if (x.form_ == Pattern::Form::node) return narrower;
  for (Pattern& part : narrower.parts_) part = single_use(part);
  return narrower;
}

}  // namespace plait::rewrite
