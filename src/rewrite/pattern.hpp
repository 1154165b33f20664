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
  enum class Order : std::uint8_t { given, either };

  /// A value that passes `test`, and whose producer has these `operands`, if any are given.
  explicit Pattern(Test test, std::vector<Pattern> operands = {}, Order order = Order::given);

  /// The same capture, with one more condition.
  [[nodiscard]] Pattern where(Test test) const;
  [[nodiscard]] Pattern where(std::function<bool(const ir::Value&)> predicate) const;

  /// Offers each way in which `value` matches to `accept`, and tells whether it took one.
  bool match(const ir::Value& value, const Facts& facts,
             const std::function<bool(const Match&)>& accept) const;

 private:
  friend class Match;

  [[nodiscard]] bool admits(const ir::Value& value, const Facts& facts) const;

  std::uint64_t id_;
  std::vector<Test> tests_;
  std::vector<Pattern> operands_;
  Order order_;
};

/// The values that the parts of a pattern stand for.
class Match {
 public:
  [[nodiscard]] const ir::Value& root() const { return *captures_.front().second; }
  /// Throws `Error` if `part` is not in the pattern.
  const ir::Value& operator[](const Pattern& part) const;
  [[nodiscard]] const Facts& facts() const { return facts_; }

 private:
  friend class Pattern;
  using Goals = std::vector<std::pair<const Pattern*, const ir::Value*>>;

  explicit Match(const Facts& facts) : facts_(facts) {}
  [[nodiscard]] const ir::Value* find(const Pattern& part) const;
  bool solve(Goals goals, const std::function<bool(const Match&)>& accept);

  const Facts& facts_;
  Goals captures_;
};

Pattern any();

/// A result of an op `T`. With no patterns given, its operands are free.
template <class T, class... Patterns>
Pattern op(Patterns... operands) {
  return Pattern([](const ir::Value& x, const Facts&) { return x.as<T>() != nullptr; },
                 {std::move(operands)...});
}

Pattern unary(UnaryOp kind, Pattern x);
/// Takes the operands in either order if the op commutes.
Pattern binary(BinaryOp kind, Pattern a, Pattern b);
Pattern elementwise();

/// Every element is `value`. For floats, 0 is not -0.
Pattern uniform(double value);
/// Depends only on constants, and has a static shape.
Pattern constant(const Pattern& x = any());
/// Has no use but the one in the pattern, so that the rewrite does not duplicate it.
Pattern single_use(const Pattern& x);

}  // namespace plait::rewrite
