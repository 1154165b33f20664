#include "formats/onnx/shapes/guards.hpp"

#include <algorithm>
#include <cstring>

namespace plait::onnx {
namespace {

/// Adds the symbols of `parameter` to `extents`. Gives false if `argument` does not fit it.
bool bind_parameter(const ir::Value& parameter, const NamedArrays::value_type& argument,
                    sym::Values& extents) {
  const auto binds = [&](const ir::Expr& extent, std::int64_t size) {
    const std::optional<ir::Symbol> symbol = extent.symbol();
    return symbol ? extents.emplace(*symbol, size).first->second == size : extent == size;
  };
  return parameter.node->origin().label == argument.first &&
         parameter.dtype() == argument.second.dtype() &&
         std::ranges::equal(parameter.shape(), argument.second.shape(), binds);
}

bool have_same_elements(const Array& a, const Array& b) {
  return a.dtype() == b.dtype() && a.shape() == b.shape() &&
         (a.size() == 0 || std::memcmp(a.data(), b.data(), a.bytes()) == 0);
}

}  // namespace

bool Guards::hold_for(const std::vector<ir::Value>& parameters,
                      const NamedArrays& arguments) const {
  sym::Values extents;
  const auto binds = [&](const ir::Value& parameter, const auto& argument) {
    return bind_parameter(parameter, argument, extents);
  };
  const auto has_value = [&](const auto& entry) {
    return have_same_elements(entry.second, arguments[entry.first].second);
  };
  const auto comes_out = [&](const auto& outcome) {
    return evaluate(outcome.first, extents) == outcome.second;
  };
  const auto holds = [&](const ir::Check& check) { return check.holds(extents); };
  return std::ranges::equal(parameters, arguments, binds) &&
         std::ranges::all_of(values, has_value) && std::ranges::all_of(outcomes, comes_out) &&
         std::ranges::all_of(assumptions, holds);
}

std::vector<Array> arrays_of(const NamedArrays& arguments) {
  std::vector<Array> arrays;
  arrays.reserve(arguments.size());
  for (const auto& [name, array] : arguments) arrays.push_back(array);
  return arrays;
}

}  // namespace plait::onnx
