#include "inputs.hpp"

#include <plait/error.hpp>
#include <plait/npy.hpp>

#include <algorithm>
#include <cmath>
#include <iterator>

#include "text.hpp"

namespace plait::cli {
namespace {

/// Where the name ends in "NAME=FILE", or `npos` for a bare archive. Names and paths may both have
/// an equals sign of their own, so the model's names decide.
std::size_t name_length(const std::string& argument, const std::vector<Port>& ports) {
  for (std::size_t length = argument.size(); length-- > 0;) {
    const auto is_named = [&](const Port& port) { return port.name == argument.substr(0, length); };
    if (argument[length] == '=' && std::ranges::any_of(ports, is_named)) return length;
  }
  return argument.ends_with(".npz") ? std::string::npos : argument.find('=');
}

Array to_f32(const std::string& name, const Array& array) {
  const std::vector<double> wide = array.to_vector<double>();
  const std::vector<float> narrow(wide.begin(), wide.end());
  for (std::size_t i = 0; i < wide.size(); ++i) {
    if (std::isinf(narrow[i]) == std::isinf(wide[i])) continue;
    throw Error(fmt::format("\"{}\" must be f32, and its element {} is too large for that: {}",
                            name, i, wide[i]));
  }
  return Array::from(narrow, array.shape());
}

Array to_i64(const Array& array) {
  const std::vector<std::int32_t> narrow = array.to_vector<std::int32_t>();
  return Array::from(std::vector<std::int64_t>(narrow.begin(), narrow.end()), array.shape());
}

}  // namespace

NamedArrays converted_for(NamedArrays arrays, const std::vector<Port>& ports) {
  for (auto& [name, array] : arrays) {
    const auto port = std::ranges::find(ports, name, &Port::name);
    if (port == ports.end()) continue;
    const DType given = array.dtype();
    if (given == DType::f64 && port->dtype == DType::f32) array = to_f32(name, array);
    if (given == DType::i32 && port->dtype == DType::i64) array = to_i64(array);
    if (array.dtype() == given) continue;
    print_message(fmt::format("note: converted \"{}\" from {} to {}", name, to_string(given),
                              to_string(array.dtype())));
  }
  return arrays;
}

NamedArrays load_inputs(const std::vector<std::string>& arguments, const std::vector<Port>& ports) {
  NamedArrays inputs;
  for (const std::string& argument : arguments) {
    const std::size_t length = name_length(argument, ports);
    if (length == std::string::npos) {
      std::ranges::move(load_npz(argument), std::back_inserter(inputs));
    } else {
      inputs.emplace_back(argument.substr(0, length), load_npy(argument.substr(length + 1)));
    }
  }
  return converted_for(std::move(inputs), ports);
}

}  // namespace plait::cli
