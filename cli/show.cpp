#include <fmt/core.h>
#include <plait/show.hpp>

#include "commands.hpp"
#include "text.hpp"

namespace plait::cli {
namespace {

void print_ports(std::string_view title, const std::vector<Port>& ports) {
  fmt::print("{}:{}\n", title, ports.empty() ? " none" : "");
  for (const Port& port : ports) fmt::print("  {}: {}\n", port.name, type_text(port));
}

void print_summary(const Model& model) {
  const Extent operations = model.operation_count();
  print_ports("inputs", model.inputs());
  print_ports("outputs", model.outputs());
  fmt::print("parameters: {}\n", with_separators(model.parameter_count()));
  fmt::print("operations: {}\n",
             operations.size ? with_separators(*operations.size) : operations.text);
}

}  // namespace

void show_command(const ShowArguments& arguments, const CompileOptions& options) {
  const Model model = load(arguments.model);
  if (arguments.stage || arguments.format != Format::text) {
    const std::string text =
        show(model, arguments.stage.value_or(Stage::graph), arguments.format, options);
    fmt::print("{}{}", text, text.ends_with('\n') ? "" : "\n");
  } else {
    print_summary(model);
  }
}

}  // namespace plait::cli
