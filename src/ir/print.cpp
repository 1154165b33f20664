#include <fmt/core.h>

#include <unordered_map>

#include "base/text.hpp"
#include "ir/function.hpp"

namespace plait::ir {
namespace {

class Printer {
 public:
  std::string print(const Function& function) {
    const auto declare = [&](const Value& x) { return define(x) + label_text(*x.node, " "); };
    std::string text = "function(" + join(function.parameters(), ", ", declare) + ") {\n";
    for (const Check& check : function.effects().checks) {
      text += "  check " + to_string(check) + "\n";
    }
    for (const NodePtr& node : function.nodes()) {
      if (node->as<Parameter>() == nullptr) text += line(node);
    }
    return text + "  return " + uses(function.results()) + "\n}\n";
  }

 private:
  std::string line(const NodePtr& node) {
    const std::string operands = uses(node->operands());
    const std::string attributes = attributes_text(node->op());
    return fmt::format("  {} = {}({}{}{}){}\n",
                       join(results_of(node), ", ", [&](const Value& x) { return define(x); }),
                       name_of(node->op()), operands,
                       operands.empty() || attributes.empty() ? "" : ", ", attributes,
                       label_text(*node, "  # "));
  }

  std::string define(const Value& value) {
    const std::size_t number = numbers_.size();
    numbers_[value] = number;
    return fmt::format("%{}: {}", number, to_string(value.type()));
  }

  std::string uses(const std::vector<Value>& values) {
    return join(values, ", ", [&](const Value& x) { return fmt::format("%{}", numbers_.at(x)); });
  }

  static std::string label_text(const Node& node, const char* lead) {
    const std::string& label = node.origin().label;
    return label.empty() ? "" : fmt::format("{}\"{}\"", lead, label);
  }

  std::unordered_map<Value, std::size_t> numbers_;
};

}  // namespace

std::string to_string(const Function& function) { return Printer().print(function); }

}  // namespace plait::ir
