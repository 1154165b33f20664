#include "ir/custom.hpp"

#include "base/error.hpp"

namespace plait::ir {

void require_native(const Node& node) {
  const Custom& op = *node.as<Custom>();
  if (op.native) return;
  fail("{}unsupported op: {}{} is opaque, so it cannot be run; define it as a custom op",
       message_prefix(node.origin()), op.kind,
       op.domain.empty() ? "" : " (domain " + op.domain + ")");
}

void call_native(const Node& node, const std::vector<Array>& operands,
                 std::vector<Array>& results) {
  require_native(node);
  const Custom& op = *node.as<Custom>();
  try {
    (*op.native)(operands, results);
  } catch (const std::exception& error) {
    fail("{}{}: {}", message_prefix(node.origin()), op.kind, error.what());
  }
}

}  // namespace plait::ir
