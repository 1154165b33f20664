#include <plait/symbols.hpp>

#include "commands.hpp"

namespace plait::cli {

void compile_command(const CompileArguments& arguments, const CompileOptions& options) {
  Model model = load(arguments.model);
  const Substitution sizes(arguments.dims.begin(), arguments.dims.end());
  if (!sizes.empty()) model = substitute(model, sizes);
  StandaloneOptions settings = arguments.options;
  settings.compile = options;
  compile_standalone(model, arguments.folder, arguments.name, settings);
}

}  // namespace plait::cli
