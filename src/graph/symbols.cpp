#include <fmt/format.h>
#include <fmt/ranges.h>
#include <plait/symbols.hpp>

#include <algorithm>
#include <mutex>

#include "driver/session/reimport.hpp"
#include "driver/weights/weights.hpp"
#include "graph/symbol_inputs.hpp"
#include "rewrite/instantiate.hpp"
#include "tensor/make.hpp"
#include "transform/autodiff/standard_composites.hpp"

namespace plait {
namespace {

using Symbols = std::vector<sym::Symbol>;

Symbols symbols_in(const sym::Expr& expr) {
  std::set<sym::Symbol> found;
  collect_symbols(expr, found);
  return {found.begin(), found.end()};
}

/// Those of the parameters, and then the other free ones.
Symbols open_symbols(const ir::Function& f) {
  Symbols open = f.parameter_symbols();
  std::set<sym::Symbol> others = free_symbols(f);
  for (const sym::Symbol& symbol : open) others.erase(symbol);
  const auto rest = open.insert(open.end(), others.begin(), others.end());
  std::ranges::sort(rest, open.end(), {}, &sym::Symbol::name);
  return open;
}

std::vector<std::string> distinct_names(const Symbols& all) {
  std::vector<std::string> names;
  for (const sym::Symbol& symbol : all) {
    if (std::ranges::count(names, symbol.name()) == 0) names.push_back(symbol.name());
  }
  return names;
}

/// `value`, in which each name means the symbol of `known` that has it, if there is one.
sym::Expr in_terms_of(const Symbols& known, const Size& value) {
  const sym::Expr expr = tensor::expr_of(value);
  sym::Substitution namesakes;
  for (const sym::Symbol& mentioned : symbols_in(expr)) {
    const auto found = std::ranges::find(known, mentioned.name(), &sym::Symbol::name);
    namesakes.emplace(mentioned,
                      found != known.end() ? *found : tensor::expr_of(symbol(mentioned.name())));
  }
  return sym::substitute(expr, namesakes);
}

sym::Substitution by_identity(const Symbols& known, const Substitution& values) {
  sym::Substitution substitution;
  for (const sym::Symbol& symbol : known) {
    const auto found = values.find(symbol.name());
    if (found == values.end()) continue;
    const sym::Expr value = in_terms_of(known, found->second);
    // The expressions that have the symbol were simplified under its bounds.
    const auto [lowest, highest] = symbol.bounds();
    if (value.bounds().highest < lowest || value.bounds().lowest > highest) {
      fail("substitute: the symbol \"{}\" cannot be {}", symbol.name(), to_string(value));
    }
    substitution.emplace(symbol, value);
  }
  return substitution;
}

/// `function` has the ports of `model`.
Model substituted(const Model& model, const ir::Function& function, const Substitution& values) {
  const ir::Function f = graph::without_symbol_inputs(function);
  const Symbols open = open_symbols(f);
  for (const auto& [name, value] : values) {
    if (std::ranges::count(open, name, &sym::Symbol::name) > 0) continue;
    fail("the model has no symbol \"{}\"; it has [{}]", name,
         fmt::join(distinct_names(open), ", "));
  }
  const sym::Substitution substitution = by_identity(open, values);
  std::vector<ir::Value> parameters;
  parameters.reserve(f.parameters().size());
  for (const ir::Value& old : f.parameters()) {
    const ir::OriginScope scope(old.node->origin());
    parameters.push_back(ir::make(rewrite::substitute(old.node->op(), substitution)));
  }
  ir::Effects effects;
  const std::vector<ir::Value> results = rewrite::splice(f, parameters, substitution, effects);
  return graph::model_with_symbol_inputs(
      transform::renew_algorithms({parameters, results, std::move(effects)}),
      ir::first_of(driver::names_of(model.inputs()), parameters.size()),
      driver::names_of(model.outputs()));
}

}  // namespace

Size symbol(std::string_view name) {
  static std::mutex mutex;
  static std::map<std::string, sym::Symbol, std::less<>> made;
  if (name.empty()) fail("a symbol needs a name");
  const std::lock_guard lock(mutex);
  const auto found = made.try_emplace(std::string(name), sym::Symbol::extent(std::string(name)));
  return tensor::to_size(found.first->second);
}

std::vector<std::string> symbols(const Size& size) {
  std::vector<std::string> names = distinct_names(symbols_in(tensor::expr_of(size)));
  std::ranges::sort(names);
  return names;
}

std::vector<std::string> symbols(const Model& model) {
  return distinct_names(open_symbols(graph::without_symbol_inputs(model.state().function())));
}

Size substitute(const Size& size, const Substitution& values) {
  const sym::Expr expr = tensor::expr_of(size);
  return tensor::to_size(sym::substitute(expr, by_identity(symbols_in(expr), values)));
}

std::int64_t evaluate(const Size& size, const Substitution& values) {
  const Size result = substitute(size, values);
  if (result.is_dynamic()) {
    fail("evaluate: {} needs a number for {}", to_string(size), fmt::join(symbols(result), ", "));
  }
  return result.value();
}

Model substitute(const Model& model, const Substitution& values) {
  std::map<std::string, std::int64_t> sizes;
  for (const auto& [name, value] : values) {
    if (!value.is_dynamic() && value.value() >= 0) sizes.emplace(name, value.value());
  }
  const driver::Reimported sized = driver::reimport(model, sizes);
  Substitution rest = values;
  for (const std::string& name : sized.fixed) rest.erase(name);
  return driver::changed(sized.model,
                         [&](const ir::Function& f) { return substituted(model, f, rest); });
}

}  // namespace plait
