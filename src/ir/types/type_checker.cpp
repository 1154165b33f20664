#include "ir/types/type_checker.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/shape_mismatch.hpp"
#include "base/text.hpp"

namespace plait::ir {

const Type& TypeChecker::only() const {
  require_count(1);
  return type(0);
}

void TypeChecker::require(bool holds, const char* rule_text) const {
  if (!holds) reject(rule_text);
}

void TypeChecker::require_count(std::size_t count) const {
  if (operands_.size() != count) reject(fmt::format("it takes {} operands", count));
}

void TypeChecker::require_axes(const AxisList& axes, const Type& of) const {
  for (const int axis : axes) {
    if (axis < 0 || axis >= of.rank()) reject(fmt::format("there is no axis {}", axis));
    if (std::ranges::count(axes, axis) > 1) reject(fmt::format("axis {} is given twice", axis));
  }
}

void TypeChecker::reject(const std::string& rule_text) const {
  fail("{}: {}", subject(), rule_text);
}

void TypeChecker::need(Relation relation, const Expr& left, const Expr& right, const char* what) {
  need(relation, left, right, [&] { return std::string(what); });
}

void TypeChecker::need(Relation relation, const Expr& left, const Expr& right,
                       const std::function<std::string()>& what) {
  Check check = {relation, left, right, {}};
  if (check.is_proved()) return;
  check.subject = subject() + ": " + what();
  if (check.is_refuted()) throw ShapeMismatch(check.failure());
  checks_.push_back(std::move(check));
}

std::string TypeChecker::subject() const {
  const std::string types =
      join(operands_, " and ", [](const Value& x) { return to_string(x.type()); });
  return fmt::format("{}{}{}{}", message_prefix(origin_), name_of(op_), types.empty() ? "" : " of ",
                     types);
}

}  // namespace plait::ir
