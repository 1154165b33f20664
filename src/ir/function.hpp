#pragma once

#include <string>
#include <vector>

#include "ir/node.hpp"

namespace plait::ir {

/// What a function must do whether or not its results need it.
struct Effects {
  /// The nodes that bind symbols at run time.
  std::vector<NodePtr> binders;
  std::vector<Check> checks;
};

/// A graph with its inputs and outputs. A symbol that stands alone as an extent of a parameter is
/// bound by the argument; any other is bound by one of `binders`, or by an enclosing function.
class Function {
 public:
  /// Adds the checks of every node that is reached to `effects`, so that they outlive the node.
  Function(std::vector<Value> parameters, std::vector<Value> results, Effects effects = {});

  [[nodiscard]] const std::vector<Value>& parameters() const { return parameters_; }
  [[nodiscard]] const std::vector<Value>& results() const { return results_; }
  [[nodiscard]] const Effects& effects() const { return effects_; }

  /// The parameters, then each node that the results or the binders need: after its operands, and
  /// after the binder of every symbol that it mentions.
  [[nodiscard]] const std::vector<NodePtr>& nodes() const { return nodes_; }

  /// The symbols that the arguments bind, in order of first appearance.
  [[nodiscard]] std::vector<Symbol> parameter_symbols() const;

 private:
  std::vector<Value> parameters_;
  std::vector<Value> results_;
  Effects effects_;
  std::vector<NodePtr> nodes_;
};

/// The symbols that `node` binds.
std::vector<Symbol> symbols_bound_by(const Node& node);
/// The symbols that the binders of `function` bind.
std::set<Symbol> inner_symbols(const Function& function);
/// The others that it mentions.
std::set<Symbol> free_symbols(const Function& function);

/// Whether `holds` for a node of `function`, or of a region within it.
bool any_node(const Function& function, const std::function<bool(const Node&)>& holds);

/// Copies the body of `function`, which binds no symbol, onto `arguments`, and gives the results of
/// the copy. The new nodes come from the current origin.
std::vector<Value> inline_call(const Function& function, const std::vector<Value>& arguments);

/// Throws `Error` if a parameter or a symbol is used outside its function, or a region does not fit
/// its node.
void verify(const Function& function);

std::string to_string(const Function& function);

/// Arithmetic operations: none for leaves and movement, one for each element of an elementwise
/// result or a reduction's input, and two for each multiply-add. An `If` counts its costlier
/// branch, and a `While` has a symbol for its trips.
Expr operation_count(const Node& node);
Expr operation_count(const Function& function);

}  // namespace plait::ir
