#include "ir/custom.hpp"

#include "base/error.hpp"

namespace plait::ir {
namespace {

constexpr std::string_view custom_prefix = "custom.";

bool is_custom_composite(const Op& op) {
  const auto* composite = std::get_if<Composite>(&op);
  return composite != nullptr && composite->kind.starts_with(custom_prefix);
}

}  // namespace

std::string custom_kind(std::string_view name) { return std::string(custom_prefix).append(name); }

bool is_custom(const Op& op) {
  return std::holds_alternative<Custom>(op) || is_custom_composite(op);
}

std::string_view plain_name_of(const Op& op) {
  return name_of(op).substr(is_custom_composite(op) ? custom_prefix.size() : 0);
}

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
  } catch (const Stopped&) {
    throw;
  } catch (const std::exception& error) {
    fail("{}{}: {}", message_prefix(node.origin()), op.kind, error.what());
  }
}

}  // namespace plait::ir
