#include "optimize/attention/merge_raised_attention.hpp"

#include "ir/decomposable/attention.hpp"
#include "optimize/simplify/merge_common_subexpressions.hpp"
#include "transform/attention/raise_attention.hpp"

namespace plait::optimize {

ir::Function merge_raised_attention(const ir::Function& f, rewrite::Control& control) {
  // Before the optimizer has run, only differentiation has raised what was written out.
  const auto comes_from_differentiation = [](const ir::Node& node) {
    const auto* op = node.as<ir::Attention>();
    return node.as<ir::AttentionBackward>() != nullptr || (op != nullptr && op->follows_ieee);
  };
  if (!any_node(f, comes_from_differentiation)) return f;
  return merge_common_subexpressions(transform::raise_attention(f, control), control);
}

}  // namespace plait::optimize
