#include <fmt/format.h>

#include <unordered_map>

#include "base/text.hpp"
#include "ir/function.hpp"

namespace plait::ir {
namespace {

class Printer {
 public:
  explicit Printer(std::size_t& count) : count_(count) {}

  std::string print(std::string_view name, const Function& function, const std::string& indent) {
    const auto declare = [&](const Value& x) { return define(x) + label_text(*x.node, " "); };
    const std::string inner = indent + "  ";
    std::string text =
        fmt::format("{}{}({}) {{\n", indent, name, join(function.parameters(), ", ", declare));
    for (const Check& check : function.effects().checks) {
      text += inner + "check " + to_string(check) + "\n";
    }
    for (const NodePtr& node : function.nodes()) {
      // Another function's parameter, which the verifier would reject, gets a line of its own.
      if (node->as<Parameter>() != nullptr && numbers_.contains({node, 0})) continue;
      text += inner + line(node);
      if (!is_control_flow(node->op())) continue;
      for (const auto& [field, region] : regions_of(node->op())) {
        text += Printer(count_).print(field, *region, inner + "  ");
      }
    }
    return text + inner + "return " + uses(function.results()) + "\n" + indent + "}\n";
  }

 private:
  std::string line(const NodePtr& node) {
    const std::string operands = uses(node->operands());
    const std::string attributes = attributes_text(node->op());
    return fmt::format("{} = {}({}{}{}){}\n",
                       join(results_of(node), ", ", [&](const Value& x) { return define(x); }),
                       name_of(node->op()), operands,
                       operands.empty() || attributes.empty() ? "" : ", ", attributes,
                       place_text(*node) + label_text(*node, "  # "));
  }

  std::string define(const Value& value) {
    numbers_[value] = count_;
    return fmt::format("%{}: {}", count_++, to_string(value.type()));
  }

  std::string uses(const std::vector<Value>& values) {
    return join(values, ", ", [&](const Value& x) { return fmt::format("%{}", numbers_.at(x)); });
  }

  static std::string place_text(const Node& node) {
    const std::string place = to_string(node.origin().place);
    return place.empty() ? "" : " on " + place;
  }

  static std::string label_text(const Node& node, const char* lead) {
    const std::string& label = node.origin().label;
    return label.empty() ? "" : fmt::format("{}{:?}", lead, label);
  }

  /// The values so far, of all regions.
  std::size_t& count_;
  std::unordered_map<Value, std::size_t> numbers_;
};

}  // namespace

std::string to_string(const Function& function) {
  std::size_t count = 0;
  return Printer(count).print("function", function, "");
}

}  // namespace plait::ir
