#include "formats/onnx/premises.hpp"

#include <algorithm>
#include <cstring>

#include "ir/arguments.hpp"

namespace plait::onnx {
namespace {

bool fits_parameter(const ir::Value& parameter, const NamedArrays::value_type& argument) {
  const auto allows = [](const ir::Expr& extent, std::int64_t size) {
    return extent.constant().value_or(size) == size;
  };
  return parameter.node->origin().label == argument.first &&
         std::ranges::equal(parameter.shape(), argument.second.shape(), allows);
}

bool have_same_elements(const Array& a, const Array& b) {
  return a.dtype() == b.dtype() && a.shape() == b.shape() &&
         (a.size() == 0 || std::memcmp(a.data(), b.data(), a.bytes()) == 0);
}

}  // namespace

bool Premises::hold_for(const std::vector<ir::Value>& parameters,
                        const NamedArrays& arguments) const {
  if (!std::ranges::equal(parameters, arguments, fits_parameter)) return false;
  for (const auto& [position, value] : values) {
    if (!have_same_elements(value, arguments[position].second)) return false;
  }
  if (outcomes.empty()) return true;
  const sym::Values extents = ir::bind_arguments(parameters, arrays_of(arguments));
  return std::ranges::all_of(outcomes, [&](const auto& outcome) {
    return evaluate(outcome.first, extents) == outcome.second;
  });
}

std::vector<Array> arrays_of(const NamedArrays& arguments) {
  std::vector<Array> arrays;
  arrays.reserve(arguments.size());
  for (const auto& [name, array] : arguments) arrays.push_back(array);
  return arrays;
}

}  // namespace plait::onnx
