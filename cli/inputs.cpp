#include "inputs.hpp"

#include <plait/npy.hpp>

#include <algorithm>
#include <iterator>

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

}  // namespace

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
  return inputs;
}

}  // namespace plait::cli
