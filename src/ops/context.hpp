#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "ir/function.hpp"
#include "ops/types.hpp"

namespace plait::ops {

using Relation = ir::Check::Relation;

/// The function that an op is being added to. An op takes one if it needs more than nodes: a check
/// at run time, an extent that depends on data, or a loop.
///
/// A front end that knows more of its values overrides the virtual functions, and so gets extents
/// where there would be new symbols.
class Context {
 public:
  /// `op` names the op in messages and in symbols, and must outlive the context.
  Context(ir::Effects& effects, std::string_view op) : effects_(effects), op_(op) {}
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;
  virtual ~Context() = default;

  /// For the builders of ir/control/control.hpp.
  ir::Effects& effects() { return effects_; }

  /// Throws if the relation cannot hold; checks it at run time if it may not.
  void require(Relation relation, const Expr& left, const Expr& right, std::string_view what);

  /// A single integer as an expression: a new symbol, if it depends on data.
  Expr extent(const Value& x, std::string_view what, std::optional<std::int64_t> lowest = 0);

  /// A single integer as an expression, if it is known not to depend on data.
  virtual std::optional<Expr> known_extent(const Value& x);
  /// An i64 of rank 0 for an extent of some tensor.
  virtual Value extent_value(const Expr& extent);
  /// `x`, with a symbol in the place of any extent whose formula has grown unwieldy.
  virtual Value abbreviated(Value x) { return x; }

 protected:
  /// A new symbol, which takes the value of the single integer `x`.
  Expr bind(const Value& x, std::string_view what, sym::Bounds bounds);

 private:
  ir::Effects& effects_;
  std::string_view op_;
};

}  // namespace plait::ops
