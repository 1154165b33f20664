#pragma once

#include <functional>
#include <string>
#include <vector>

#include "ir/node.hpp"

namespace plait::ir {

/// What a user has said that an op of a file means.
struct Definition {
  /// Empty for ONNX's default domain.
  std::string domain;
  std::string kind;
  /// Binds no symbol.
  std::function<std::vector<Value>(const std::vector<Value>& operands, const Attributes&)> build;
};
using Definitions = std::vector<Definition>;

/// The kind of a user's composite. Its prefix keeps it apart from the standard ones.
std::string custom_kind(std::string_view name);
/// Whether it is a `Custom`, or a user's composite.
bool is_custom(const Op& op);
/// `name_of`, less that prefix.
std::string_view plain_name_of(const Op& op);

/// Throws `Error` if `node`, a `Custom`, is opaque.
void require_native(const Node& node);
/// Calls its C function. A failure is an `Error` that names the node.
void call_native(const Node& node, const std::vector<Array>& operands, std::vector<Array>& results);

}  // namespace plait::ir
