#pragma once

#include <functional>
#include <string>
#include <vector>

#include "ir/node.hpp"

namespace plait::ir {

/// What type rules are written in: `require` is decided now, and `need` may wait for run time.
/// Messages name the origin, the op and the operands' types.
class TypeChecker {
 public:
  using Relation = Check::Relation;

  TypeChecker(const Op& op, const std::vector<Value>& operands, const Origin& origin)
      : op_(op), operands_(operands), origin_(origin) {}

  [[nodiscard]] const std::vector<Value>& operands() const { return operands_; }
  [[nodiscard]] const Type& type(std::size_t operand) const { return operands_[operand].type(); }
  /// The type of the one operand that the op takes.
  [[nodiscard]] const Type& only() const;

  void require(bool holds, const char* rule_text) const;
  void require_count(std::size_t count) const;
  void require_axes(const AxisList& axes, const Type& of) const;
  [[noreturn]] void reject(const std::string& rule_text) const;

  void need(Relation relation, const Expr& left, const Expr& right, const char* what);
  void need(Relation relation, const Expr& left, const Expr& right,
            const std::function<std::string()>& what);

 protected:
  const Op& op_;
  const std::vector<Value>& operands_;
  const Origin& origin_;
  std::vector<Check> checks_;

 private:
  [[nodiscard]] std::string subject() const;
};

}  // namespace plait::ir
