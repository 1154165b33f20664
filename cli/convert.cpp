#include <plait/save.hpp>
#include <plait/symbols.hpp>

#include "commands.hpp"

namespace plait::cli {

void convert_command(const ConvertArguments& arguments) {
  const Model model = load(arguments.model);
  const Substitution sizes(arguments.dims.begin(), arguments.dims.end());
  save(arguments.output, sizes.empty() ? model : substitute(model, sizes));
}

}  // namespace plait::cli
