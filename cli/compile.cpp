#include <plait/symbols.hpp>

#include "commands.hpp"
#include "files.hpp"

namespace plait::cli {

void compile_command(const CompileArguments& arguments, const CompileOptions& options) {
  Model model = load(arguments.model);
  require_separate(files_of(model, arguments.model),
                   {{"header", arguments.folder / (arguments.name + ".h")},
                    {"library", arguments.folder / ("lib" + arguments.name + ".a")}});
  const Substitution sizes(arguments.dims.begin(), arguments.dims.end());
  if (!sizes.empty()) model = substitute(model, sizes);
  StandaloneOptions settings = arguments.options;
  settings.compile = options;
  compile_standalone(model, arguments.folder, arguments.name, settings);
}

}  // namespace plait::cli
