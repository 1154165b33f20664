#include "driver/expected_sizes.hpp"

#include <fmt/ranges.h>

#include <set>

#include "base/error.hpp"
#include "rewrite/instantiate.hpp"

namespace plait::driver {

void require_expected_symbols(const std::vector<Port>& inputs, const CompileOptions& options) {
  std::set<std::string> names;
  for (const Port& port : inputs) {
    for (const Extent& extent : port.shape) {
      if (!extent.size) names.insert(extent.text);
    }
  }
  for (const auto& [name, size] : options.expected_sizes) {
    if (names.contains(name)) continue;
    fail("a size is expected of \"{}\", but the model has no such symbol; it has [{}]", name,
         fmt::join(names, ", "));
  }
}

ir::Function with_expected_sizes(const ir::Function& f, const CompileOptions& options) {
  sym::Substitution renamed;
  for (const ir::Symbol& symbol : f.parameter_symbols()) {
    const auto found = options.expected_sizes.find(symbol.name());
    if (found == options.expected_sizes.end()) continue;
    renamed.emplace(symbol, ir::Symbol::bounded(symbol.name(), symbol.bounds(), found->second));
  }
  if (renamed.empty()) return f;

  std::vector<ir::Value> parameters;
  parameters.reserve(f.parameters().size());
  for (const ir::Value& parameter : f.parameters()) {
    const ir::OriginScope scope(parameter.node->origin());
    parameters.push_back(ir::make(rewrite::substitute(parameter.node->op(), renamed)));
  }
  ir::Effects effects;
  std::vector<ir::Value> results = rewrite::splice(f, parameters, renamed, effects);
  return {std::move(parameters), std::move(results), std::move(effects)};
}

}  // namespace plait::driver
