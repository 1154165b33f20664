#pragma once

// What the parts of differentiation share. Reverse mode has three steps: the jvp rules build the
// tangents, as a linear function of stand-ins; the nodes that depend on those are split from the
// primal ones; and the transpose rules turn them round.

#include <cstdint>
#include <optional>
#include <unordered_set>
#include <vector>

#include "ir/build.hpp"
#include "transform/regions.hpp"

namespace plait::transform {

/// A tangent or a cotangent, of its primal's type; nothing stands for zeros.
using Tangent = std::optional<ir::Value>;
using Tangents = std::vector<Tangent>;

Tangent plus(const Tangent& a, const Tangent& b);
/// `tangents`, with zeros of the type of `primals` for those that are missing.
std::vector<ir::Value> with_zeros(const Tangents& tangents, const std::vector<ir::Value>& primals);
/// A new parameter for each of `tangents` that is there.
Tangents stand_ins(const Tangents& tangents);
std::vector<ir::Value> present(const Tangents& tangents);
Mask presence(const Tangents& tangents);
/// The next of `items` for each mark of `mask`, and nothing elsewhere.
template <class T>
Tangents scattered(const Mask& mask, const std::vector<T>& items) {
  Tangents tangents(mask.size());
  auto next = items.begin();
  for (std::size_t i = 0; i < mask.size(); ++i) {
    if (mask[i]) tangents[i] = *next++;
  }
  return tangents;
}
/// Copies of `results`, with `arguments` in the place of `parameters`.
Tangents substituted(Tangents results, const std::vector<ir::Value>& parameters,
                     const std::vector<ir::Value>& arguments);

/// Unlike a product with a mask, this lets no NaN through.
inline ir::Value only_where(const ir::Value& condition, const ir::Value& x) {
  return select(condition, x, like(x, 0));
}

// Forward.

/// Tangents that will only be transposed may follow a custom vjp rule, which computes none.
enum class Purpose : std::uint8_t { evaluate, transpose };

/// Results with their tangents. A branch or a loop gives way to one that computes both, so the
/// results may be new values.
struct Dual {
  Values results;
  Tangents tangents;
  /// Those of a function; a rule leaves them empty.
  ir::Effects effects = {};
};

/// Builds only what the tangents of the `wanted` results of `f` need.
Dual tangents_of(const ir::Function& f, const Values& inputs, const Tangents& seeds,
                 const Mask& wanted, Purpose purpose);

/// A node, the tangents of its operands and the results whose tangents are wanted: at least one of
/// each.
struct Perturbed {
  const ir::NodePtr& node;
  Tangents tangents;
  Mask wanted;
  Purpose purpose;

  [[nodiscard]] const ir::Value& operand(int position) const { return node->operands()[position]; }
  [[nodiscard]] ir::Value result(int index = 0) const { return {node, index}; }
};

Dual jvp_rule(const Perturbed& at);
Tangent jvp_rule(const ir::Unary& op, const Perturbed& at);
Tangent jvp_rule(const ir::Binary& op, const Perturbed& at);
Tangent jvp_rule(const ir::Pool& op, const Perturbed& at);
Tangent jvp_rule(const ir::Scatter& op, const Perturbed& at);
Dual jvp_rule(const ir::Composite& op, const Perturbed& at);
Dual jvp_rule(const ir::Attention& op, const Perturbed& at);
/// Stands for the tangents of the results of `node`. It computes none, but its transpose is `vjp`,
/// which is as a composite's. So that rule is taken as it is, and need not be linear.
Tangents awaiting_transpose(const ir::Function& vjp, const ir::NodePtr& node,
                            const Values& tangents);
/// For a node that computes what `body` does, but has no rule of its own.
Dual jvp_of_body(const ir::Function& body, const Perturbed& at);
Dual jvp_of_control(const Perturbed& at);

// Backward.

/// The nodes that depend on the parameters `inputs`. All others are primal.
std::unordered_set<const ir::Node*> linear_nodes(const ir::Function& graph, const Values& inputs);

/// The cotangents of the parameters `inputs`, in which `outputs` are linear. Throws `Error` if they
/// are not. Their branches and loops must have been split.
Tangents transpose(const std::vector<ir::Value>& outputs, const std::vector<ir::Value>& inputs,
                   const Tangents& seeds);

/// The same for a call of `region`, which is linear in the arguments that are missing. Gives a
/// cotangent for each argument.
Tangents transpose_call(const ir::Function& region, const Tangents& arguments,
                        const Tangents& seeds);

/// The cotangent of each operand that `is_linear`, from those of the results.
Tangents transpose_rule(const ir::Node& node, const std::vector<bool>& is_linear,
                        const Tangents& cotangents);
/// The cotangent of the operand at `which`.
ir::Value transpose_contract(const ir::Contract& op, const Values& operands, int which,
                             const ir::Value& cotangent);
Tangents transpose_control(const ir::Node& node, const Mask& is_linear, const Tangents& cotangents);

/// Throws the `Error` for a node that stands in the way of a transposition.
[[noreturn]] void refuse_nonlinear(const ir::Node& node);

}  // namespace plait::transform
