#pragma once

// Patterns describe a value and the nodes behind it. Every pattern is also a capture: a `Match`
// gives the value that it stood for, and a pattern that occurs twice must stand for one value.
//
//     const Pattern x = any();
//     const Pattern product = single_use(binary(BinaryOp::mul, x, x));
//     ... unary(UnaryOp::sqrt, product) ... match[x] ...

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "ir/node.hpp"

namespace plait::rewrite {

/// What is known of a value beyond its own node, in the graph as it has been rewritten so far.
class Facts {
 public:
  virtual ~Facts() = default;
  /// Operands and results of the function, each counted.
  [[nodiscard]] virtual int use_count(const ir::Value& value) const = 0;
  /// As `constant_nodes` decides it.
  [[nodiscard]] virtual bool is_constant(const ir::Value& value) const = 0;
};

class Match;

class Pattern {
 public:
  using Test = std::function<bool(const ir::Value&, const Facts&)>;
  enum class Order : std::uint8_t { given, either, either_if_commuting };
  enum class Form : std::uint8_t {
    /// Any value that passes the tests. Its producer is no part of the match.
    leaf,
    /// A result of a node, whose operands are the parts, if there are any.
    node,
    /// What one of the parts matches.
    choice,
    /// What the only part matches, behind any number of views.
    views,
  };

  /// A value that passes `test`, and whose producer has these `operands`, if any are given.
  explicit Pattern(Test test, std::vector<Pattern> operands = {}, Order order = Order::given);
  Pattern(Form form, Test test, std::vector<Pattern> parts, Order order = Order::given);

  /// The same capture, with one more condition.
  [[nodiscard]] Pattern where(Test test) const;
  [[nodiscard]] Pattern where(std::function<bool(const ir::Value&)> predicate) const;

  /// Offers each way in which `value` matches to `accept`, and tells whether it took one.
  bool match(const ir::Value& value, const Facts& facts,
             const std::function<bool(const Match&)>& accept) const;

 private:
  friend class Match;
  friend Pattern single_use(const Pattern& x);
  friend Pattern either_order(const Pattern& x);

  [[nodiscard]] bool admits(const ir::Value& value, const Facts& facts) const;

  std::uint64_t id_;
  Form form_;
  std::vector<Test> tests_;
  std::vector<Pattern> parts_;
  Order order_;
  bool single_use_ = false;
};

/// The values that the parts of a pattern stand for.
class Match {
 public:
  [[nodiscard]] const ir::Value& root() const { return *captures_.front().second; }
  [[nodiscard]] bool contains(const Pattern& part) const { return find(part) != nullptr; }
  /// Throws `Error` if `part` is not in the pattern, or in a choice that was not taken.
  const ir::Value& operator[](const Pattern& part) const;
  [[nodiscard]] const Facts& facts() const { return facts_; }

  /// The nodes that the pattern covers, each after its operands. The last is the root's.
  [[nodiscard]] std::vector<ir::NodePtr> nodes() const;
  /// The values that those take from outside, in the pattern's order.
  [[nodiscard]] std::vector<ir::Value> inputs() const;
  /// The views that `part` has passed, from its source on.
  [[nodiscard]] std::vector<ir::NodePtr> views(const Pattern& part) const;

 private:
  friend class Pattern;
  using Goals = std::vector<std::pair<const Pattern*, const ir::Value*>>;

  explicit Match(const Facts& facts) : facts_(facts) {}
  [[nodiscard]] const ir::Value* find(const Pattern& part) const;
  [[nodiscard]] std::vector<ir::NodePtr> views_at(std::size_t capture) const;
  /// Whether each `single_use` holds. That of a part which occurs twice needs the whole match.
  [[nodiscard]] bool has_no_other_uses() const;
  bool solve(Goals goals, const std::function<bool(const Match&)>& accept);
  /// What the parts of `pattern` must match for it to match `value`, in each way that it can.
  [[nodiscard]] std::vector<Goals> ways(const Pattern& pattern, const ir::Value& value) const;

  const Facts& facts_;
  Goals captures_;
};

Pattern any();

/// A result of an op `T`. With no patterns given, its operands are free.
template <class T, class... Patterns>
Pattern op(Patterns... operands) {
  return Pattern(Pattern::Form::node,
                 [](const ir::Value& x, const Facts&) { return x.as<T>() != nullptr; },
                 {std::move(operands)...});
}

/// By name, a result of one of Plait's own ops, or of a user's or an opaque one. They take the
/// operands in either order if the op commutes.
Pattern op(std::string name, std::vector<Pattern> operands = {});
Pattern custom(std::string name, std::vector<Pattern> operands = {});

Pattern unary(UnaryOp kind, Pattern x);
/// Takes the operands in either order if the op commutes.
Pattern binary(BinaryOp kind, Pattern a, Pattern b);
Pattern elementwise();

Pattern either(Pattern first, Pattern second);
/// `source` behind any number of views. It passes as many as it can.
Pattern viewed(Pattern source);
/// Its operands may also come in reverse order.
Pattern either_order(const Pattern& x);

/// Every element is `value`. For floats, 0 is not -0.
Pattern uniform(double value);
/// Depends only on constants, and has a static shape.
Pattern constant(const Pattern& x = any());
/// Has no use but those in the pattern, so that the rewrite does not duplicate it. For `viewed`,
/// that holds of each view and of the source.
Pattern single_use(const Pattern& x);

}  // namespace plait::rewrite
