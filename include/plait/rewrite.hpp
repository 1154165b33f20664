#pragma once

// Patterns, rules and passes: the engine of Plait's own optimizer, with replacements in tensor ops.
//
//     const Pattern x = any();
//     const Rule rule = {"log_of_exp", op("log", single_use(op("exp", x))),
//                        [=](const Match& match) { return match[x]; }};
//     compile(model, {.passes = {apply_rules({rule})}});

#include <plait/executable.hpp>
#include <plait/export.hpp>
#include <plait/graph.hpp>
#include <plait/tensor.hpp>

#include <concepts>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace plait::graph {

/// Describes a value and the nodes behind it. Every pattern is also a capture: a `Match` gives the
/// value that it stood for, and a pattern that occurs twice must stand for one value.
class PLAIT_API Pattern {
 public:
  /// The same capture, with one more condition.
  [[nodiscard]] Pattern where(std::function<bool(const Value&)> predicate) const;

  struct State;
  explicit Pattern(std::shared_ptr<const State> state) : state_(std::move(state)) {}
  [[nodiscard]] const State& state() const { return *state_; }

 private:
  std::shared_ptr<const State> state_;
};

PLAIT_API Pattern any();
/// Every element is `value`. For floats, 0 is not -0.
PLAIT_API Pattern uniform(double value);

/// An output of Plait's own op `name`. With no patterns given, its inputs are free. Those of an op
/// that commutes match in either order.
PLAIT_API Pattern op(std::string name, const std::vector<Pattern>& inputs);
template <std::same_as<Pattern>... Inputs>
Pattern op(std::string name, const Inputs&... inputs) {
  return op(std::move(name), std::vector<Pattern>{inputs...});
}

/// The same, for a custom op or an opaque one.
PLAIT_API Pattern custom(std::string name, const std::vector<Pattern>& inputs);
template <std::same_as<Pattern>... Inputs>
Pattern custom(std::string name, const Inputs&... inputs) {
  return custom(std::move(name), std::vector<Pattern>{inputs...});
}

/// What `first` matches, or else what `second` does.
PLAIT_API Pattern either(const Pattern& first, const Pattern& second);
/// `source` behind any number of views: "reshape", "permute", "expand" and "slice".
PLAIT_API Pattern viewed(const Pattern& source);

// These give the same capture as they take.

/// Depends only on constants, and has a static shape.
PLAIT_API Pattern constant(const Pattern& x = any());
/// Has no use but the one in the pattern, so that the rewrite does not duplicate it. For `viewed`,
/// that holds of each view and of the source.
PLAIT_API Pattern single_use(const Pattern& x);
/// Its inputs may also come in reverse order.
PLAIT_API Pattern either_order(const Pattern& x);

/// What the parts of a pattern stand for. Its tensors are positional and traced: they cannot be
/// read, and must not outlive it.
class PLAIT_API Match {
 public:
  /// False for a part in the branch of an `either` that was not taken. The next three throw then.
  [[nodiscard]] bool contains(const Pattern& part) const;
  Tensor operator[](const Pattern& part) const;
  [[nodiscard]] Value value(const Pattern& part) const;
  [[nodiscard]] Node node(const Pattern& part) const { return value(part).producer(); }
  /// The node that is to be replaced.
  [[nodiscard]] Node root() const;

  /// The values that the matched nodes take from outside, in the pattern's order, each once.
  [[nodiscard]] std::vector<Tensor> inputs() const;
  /// What the matched nodes make of other such inputs: the outputs of the root.
  [[nodiscard]] std::vector<Tensor> replay(const std::vector<Tensor>& inputs,
                                           Where where = Where::current()) const;
  /// `source`, behind the views that the `viewed` pattern `part` has passed.
  [[nodiscard]] Tensor view(const Pattern& part, const Tensor& source,
                            Where where = Where::current()) const;

  struct State;
  explicit Match(State& state) : state_(&state) {}

 private:
  State* state_;
};

/// A tensor for each output of the matched node, or `std::nullopt` to leave the node as it is.
struct Replacement {
  // NOLINTBEGIN(*-explicit-constructor)
  Replacement(std::nullopt_t /*nothing*/) {}
  Replacement(Tensor output) : outputs{std::move(output)} {}
  Replacement(std::vector<Tensor> all) : outputs(std::move(all)) {}
  // NOLINTEND(*-explicit-constructor)

  std::vector<Tensor> outputs;
};

struct Rule {
  std::string name;
  Pattern pattern;
  /// The new nodes get the labels of the matched ones, and the root's location.
  std::function<Replacement(const Match&)> replace;
};

/// Rewrites a graph, with its branches and loop bodies, until no rule applies to old nodes or new.
/// A node is offered to the rules in their order, after its inputs. The pass throws if a
/// replacement has the wrong type, or the rules go round in circles.
PLAIT_API Pass apply_rules(const std::vector<Rule>& rules);
/// Rewrites each node at most once, and leaves the new ones alone. So it ends even if a replacement
/// matches again, or is built on the very value that it replaces.
PLAIT_API Pass apply_once(const std::vector<Rule>& rules);
/// A pass of any other kind, which counts as one rule. `change` must keep the parameters and the
/// types of the results. What it gives is verified.
PLAIT_API Pass apply_function(std::string name, std::function<Function(const Function&)> change);

/// Those of Plait's optimizer and of the passes in `options`, in alphabetical order.
PLAIT_API std::vector<std::string> rule_names(const CompileOptions& options = {});

/// One application of a rule, with what is known of the node that it replaced.
struct Rewrite {
  std::string rule;
  std::string op;
  std::string label;
  std::optional<Location> location;
};

struct Optimized {
  /// The graph that `compile` makes its kernels from.
  Function function;
  /// In order: a `max_rewrites` of N keeps the first N.
  std::vector<Rewrite> rewrites;
};

PLAIT_API Optimized optimized(const Model& model, const CompileOptions& options = {});

}  // namespace plait::graph
