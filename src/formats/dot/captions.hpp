#pragma once

// What a drawing says. Each text is short, and fit for one of Graphviz's HTML-like labels.

#include <string>
#include <string_view>

#include "ir/node.hpp"

namespace plait::dot {

/// Any bytes. A long text loses its middle.
std::string escaped(std::string_view text);

/// Text in small grey letters.
std::string aside(const std::string& html);

/// "f32[batch, 10]".
std::string type_caption(const ir::Type& type);
/// "231M batch ops"; empty for none.
std::string cost_caption(const ir::Expr& operations);
/// The op in bold, and its attributes: "conv 3×3 stride 2×2".
std::string op_caption(const ir::Node& node);
/// A node without operands: the value of a single element, or a weight's name and type.
std::string leaf_caption(const ir::Node& leaf, const ir::Node& reader);

}  // namespace plait::dot
