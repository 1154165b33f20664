#include <fmt/format.h>
#include <plait/rewrite.hpp>

#include "commands.hpp"
#include "text.hpp"

namespace plait::cli {

void rewrites_command(const std::filesystem::path& model, const CompileOptions& options) {
  if (model.empty()) {
    for (const std::string& name : graph::rule_names(options)) print_out("{}\n", name);
    return;
  }
  std::size_t number = 0;
  for (const auto& [rule, op, label, location] : graph::optimized(load(model), options).rewrites) {
    print_out("{} {}: {}{}{}\n", ++number, rule, op,
              label.empty() ? "" : " \"" + printable(label) + '"',
              location ? fmt::format(" at {}:{}", location->file, location->line) : "");
  }
}

}  // namespace plait::cli
