#include "formats/dot/captions.hpp"

#include <algorithm>
#include <cmath>

#include "base/text.hpp"
#include "formats/json.hpp"

namespace plait::dot {
namespace {

/// In bytes. Wider boxes push a network's branches apart.
constexpr std::size_t longest_line = 56;

std::string shortened(std::string_view text) {
  if (text.size() <= longest_line) return std::string(text);
  const auto is_within_character = [&](std::size_t i) { return (text[i] & 0xc0) == 0x80; };
  std::size_t head = longest_line / 3;
  std::size_t tail = text.size() - (longest_line - head) + 3;
  while (head > 0 && is_within_character(head)) --head;
  while (tail < text.size() && is_within_character(tail)) ++tail;
  return fmt::format("{}...{}", text.substr(0, head), text.substr(tail));
}

/// "231M".
std::string rounded(std::int64_t count) {
  constexpr std::string_view prefixes = "kMGTPE";
  if (count > -1000 && count < 1000) return std::to_string(count);
  double value = static_cast<double>(count) / 1000;
  std::size_t prefix = 0;
  for (; std::abs(value) >= 999.5; value /= 1000) ++prefix;
  return fmt::format("{:.3g}{}", value, prefixes[prefix]);
}

/// Leaves out padding, which the shapes show, and strides and dilations of 1.
std::string window_caption(const ir::Window& window) {
  const auto column = [&](const char* name, ir::Expr ir::WindowAxis::* member) {
    const auto is_one = [&](const ir::WindowAxis& axis) { return axis.*member == 1; };
    const auto text = [&](const ir::WindowAxis& axis) { return to_string(axis.*member); };
    return *name != '\0' && std::ranges::all_of(window, is_one) ? ""
                                                                : name + join(window, "×", text);
  };
  return column("", &ir::WindowAxis::kernel) + column(", stride ", &ir::WindowAxis::stride) +
         column(", dilation ", &ir::WindowAxis::dilation);
}

std::string attributes_caption(const ir::Op& op) {
  if (const auto* conv = std::get_if<ir::Conv>(&op)) {
    const std::string groups = conv->groups == 1 ? "" : fmt::format(", {} groups", conv->groups);
    return window_caption(conv->window) + groups;
  }
  if (const auto* pool = std::get_if<ir::Pool>(&op)) {
    return fmt::format("{} {}", to_string(pool->kind), window_caption(pool->window));
  }
  const bool shapes_say_it =
      std::holds_alternative<ir::Contract>(op) || std::holds_alternative<ir::Pad>(op);
  return shapes_say_it ? "" : attributes_text(op);
}

}  // namespace

std::string escaped(std::string_view text) {
  const std::string line = shortened(text);
  // XML has no U+FFFE or U+FFFF.
  const bool is_plain = is_utf8(line) && line.find("\uFFFE") == std::string::npos &&
                        line.find("\uFFFF") == std::string::npos;
  const auto spell = [&](unsigned char byte) -> std::string {
    switch (byte) {
      case '&': return "&amp;";
      case '<': return "&lt;";
      case '>': return "&gt;";
      case '"': return "&quot;";
      case '\\': return "\\\\";
      default:
        if (byte < ' ' || (byte > '~' && !is_plain)) return fmt::format("\\\\x{:02x}", byte);
        return {static_cast<char>(byte)};
    }
  };
  return join(line, "", spell);
}

std::string aside(const std::string& html) {
  return html.empty() ? "" : "<font point-size=\"10\" color=\"#555555\">" + html + "</font>";
}

std::string type_caption(const ir::Type& type) { return escaped(to_string(type)); }

std::string cost_caption(const ir::Expr& operations) {
  if (operations == 0) return "";
  std::vector<std::string> parts;
  for (const sym::Term& term : operations.terms()) {
    const std::string factors = to_string(ir::Expr(0, {{1, term.factors}}));
    parts.push_back(term.coefficient == 1 ? factors : rounded(term.coefficient) + "*" + factors);
  }
  if (operations.offset() != 0) parts.push_back(rounded(operations.offset()));
  const std::string text = join(parts, " + ", std::identity());
  if (text.size() <= longest_line) return escaped(text) + (operations == 1 ? " op" : " ops");
  return rounded(likely(operations)) + " ops at likely sizes";
}

std::string op_caption(const ir::Node& node) {
  const std::string name = escaped(name_of(node.op()));
  const std::string attributes = escaped(attributes_caption(node.op()));
  return "<b>" + (name.empty() ? "?" : name) + "</b>" + (attributes.empty() ? "" : "&nbsp; ") +
         attributes;
}

std::string leaf_caption(const ir::Node& leaf, const ir::Node& reader) {
  if (const auto* op = leaf.as<ir::FromExtent>()) return escaped(to_string(op->extent));
  if (const auto* op = leaf.as<ir::Iota>()) return escaped("iota(" + to_string(op->extent) + ")");
  const Array& value = leaf.as<ir::Constant>()->value;
  if (value.size() == 1) return to_string(element(value, 0));
  const std::string& label = leaf.origin().label;
  const bool is_named = !label.empty() && label != reader.origin().label;
  return (is_named ? escaped(label) : "constant") + ": " + type_caption(leaf.types().front());
}

}  // namespace plait::dot
