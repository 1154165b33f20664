#include "ir/arguments.hpp"

#include "base/error.hpp"
#include "base/text.hpp"

namespace plait::ir {
namespace {

std::string input_name(const std::vector<Value>& parameters, std::size_t position) {
  const std::string& label = parameters[position].node->origin().label;
  return label.empty() ? fmt::format("input {}", position) : fmt::format("input \"{}\"", label);
}

/// ", where batch is 2 in input "ids"", if an extent is a symbol.
std::string source_of(const Expr& extent, std::int64_t value,
                      const std::vector<Value>& parameters) {
  for (std::size_t i = 0; extent.symbol() && i < parameters.size(); ++i) {
    for (const Expr& other : parameters[i].shape()) {
      if (other != extent) continue;
      return fmt::format(" ({} is {} in {})", to_string(extent), value, input_name(parameters, i));
    }
  }
  return "";
}

std::string beyond_bounds(const Symbol& symbol, std::int64_t value) {
  const auto [lowest, highest] = symbol.bounds();
  return fmt::format("{} is {}, but the model takes at {} {}", symbol.name(), value,
                     value < lowest ? "least" : "most", value < lowest ? lowest : highest);
}

}  // namespace

sym::Values bind_arguments(const std::vector<Value>& parameters,
                           const std::vector<Array>& arguments) {
  if (arguments.size() != parameters.size()) {
    fail("expected {} inputs, but got {}", parameters.size(), arguments.size());
  }
  const auto reject = [&](std::size_t i, const std::string& fault) {
    fail("{} has the wrong {}: expected {}, but got {}", input_name(parameters, i), fault,
         to_string(parameters[i].type()), type_text(arguments[i]));
  };

  sym::Values values;
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    const Shape& shape = parameters[i].shape();
    if (arguments[i].dtype() != parameters[i].dtype()) reject(i, "dtype");
    const bool is_scalar = shape.empty() && arguments[i].size() == 1;
    if (arguments[i].shape().size() != shape.size() && !is_scalar) reject(i, "rank");
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      const std::optional<Symbol> symbol = shape[axis].symbol();
      if (!symbol) continue;
      const std::int64_t extent = arguments[i].shape()[axis];
      if (extent < symbol->bounds().lowest || extent > symbol->bounds().highest) {
        reject(i, fmt::format("extent on axis {} ({})", axis, beyond_bounds(*symbol, extent)));
      }
      values.emplace(*symbol, extent);
    }
  }
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    const Shape& shape = parameters[i].shape();
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      const std::int64_t expected = evaluate(shape[axis], values);
      if (arguments[i].shape()[axis] == expected) continue;
      reject(i, fmt::format("extent on axis {}{}", axis,
                            source_of(shape[axis], expected, parameters)));
    }
  }
  return values;
}

std::vector<std::int64_t> evaluate(const Shape& shape, const sym::Values& values) {
  std::vector<std::int64_t> extents;
  extents.reserve(shape.size());
  for (const Expr& extent : shape) extents.push_back(evaluate(extent, values));
  return extents;
}

}  // namespace plait::ir
