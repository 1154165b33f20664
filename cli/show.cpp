#include <fmt/format.h>
#include <plait/show.hpp>
#include <plait/transforms.hpp>

#include "commands.hpp"
#include "text.hpp"

namespace plait::cli {
namespace {

void print_ports(std::string_view title, const std::vector<Port>& ports) {
  print_out("{}:{}\n", title, ports.empty() ? " none" : "");
  for (const Port& port : ports) print_out("  {}: {}\n", printable(port.name), type_text(port));
}

void print_summary(const Model& model) {
  const Extent operations = model.operation_count();
  print_ports("inputs", model.inputs());
  print_ports("outputs", model.outputs());
  print_out("parameters: {}\n", with_separators(model.parameter_count()));
  print_out("operations: {}\n",
            operations.size ? with_separators(*operations.size) : printable(operations.text));
  for (const std::string& op : unknown_ops(model)) {
    print_out("cannot run: Plait does not know the op {}\n", printable(op));
  }
}

void print_trainable_weights(const Model& model) {
  const std::map<std::string, Tensor> all = weights(model);
  print_out("trainable weights:{}\n", all.empty() ? " none" : "");
  for (const auto& [name, weight] : all) {
    print_out("  {}: {}{}\n", printable(name), to_string(weight.dtype()),
              to_string(weight.shape()));
  }
}

}  // namespace

void show_command(const ShowArguments& arguments, const CompileOptions& options) {
  const Model model = load(arguments.model);
  if (arguments.stage || arguments.format != Format::text) {
    const std::string text =
        show(model, arguments.stage.value_or(Stage::graph), arguments.format, options);
    print_out("{}{}", text, text.empty() || text.ends_with('\n') ? "" : "\n");
  } else {
    print_summary(model);
    if (arguments.lists_weights) print_trainable_weights(model);
  }
}

}  // namespace plait::cli
