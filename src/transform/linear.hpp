#pragma once

// What the parts of differentiation share. Reverse mode has three steps: the jvp rules build the
// tangents, as a linear function of stand-ins; the nodes that depend on those are split from the
// primal ones; and the transpose rules turn them round.

#include <cstdint>
#include <optional>
#include <vector>

#include "ir/build.hpp"
#include "ir/function.hpp"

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
/// Copies of `results`, with `arguments` in the place of `parameters`.
Tangents substituted(Tangents results, const std::vector<ir::Value>& parameters,
                     const std::vector<ir::Value>& arguments);

/// A literal of the dtype of `x`.
/// Unlike a product with a mask, this lets no NaN through.
inline ir::Value only_where(const ir::Value& condition, const ir::Value& x) {
  return select(condition, x, like(x, 0));
}

// Forward.

/// Tangents that will only be transposed may follow a custom vjp rule, which computes none.
enum class Purpose : std::uint8_t { evaluate, transpose };

Tangents tangents_of(const std::vector<ir::Value>& outputs, const std::vector<ir::Value>& inputs,
                     const Tangents& seeds, Purpose purpose);

/// A node with a float result, and the tangents of its operands, of which one at least is there.
struct Perturbed {
  const ir::NodePtr& node;
  Tangents tangents;
  Purpose purpose;

  [[nodiscard]] const ir::Value& operand(int position) const { return node->operands()[position]; }
  [[nodiscard]] ir::Value result(int index = 0) const { return {node, index}; }
};

/// The tangent of each result.
Tangents jvp_rule(const Perturbed& at);
Tangent jvp_rule(const ir::Unary& op, const Perturbed& at);
Tangent jvp_rule(const ir::Binary& op, const Perturbed& at);
Tangent jvp_rule(const ir::Pool& op, const Perturbed& at);
Tangents jvp_rule(const ir::Composite& op, const Perturbed& at);

// Backward.

/// The cotangents of the parameters `inputs`, in which `outputs` are linear. Throws `Error` if they
/// are not.
Tangents transpose(const std::vector<ir::Value>& outputs, const std::vector<ir::Value>& inputs,
                   const Tangents& seeds);

/// The same for a call of `region`, which is linear in the arguments that are missing. Gives a
/// cotangent for each argument.
Tangents transpose_call(const ir::Function& region, const Tangents& arguments,
                        const Tangents& seeds);

/// The cotangent of each operand that `is_linear`, from those of the results.
Tangents transpose_rule(const ir::Node& node, const std::vector<bool>& is_linear,
                        const Tangents& cotangents);

}  // namespace plait::transform
