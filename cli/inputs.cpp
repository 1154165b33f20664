#include "inputs.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <plait/declarations.hpp>
#include <plait/error.hpp>
#include <plait/npy.hpp>

#include <algorithm>
#include <iterator>

#include "platform/paths.hpp"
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
  return platform::has_extension(argument, ".npz") ? std::string::npos : argument.find('=');
}

NamedArrays converted_for(NamedArrays arrays, const std::vector<Port>& ports) {
  for (auto& [name, array] : arrays) {
    const auto port = std::ranges::find(ports, name, &Port::name);
    if (port == ports.end()) continue;
    const DType given = array.dtype();
    array = from_numpy_default(array, port->dtype, name);
    if (array.dtype() == given) continue;
    print_message(fmt::format("note: converted \"{}\" from {} to {}", name, to_string(given),
                              to_string(array.dtype())));
  }
  return arrays;
}

}  // namespace

InputPorts::InputPorts(const Model& model) : required(model.inputs()), all(required) {
  std::ranges::copy(declarations(model).optional_inputs, std::back_inserter(all));
}

std::vector<InputFile> parse_inputs(const std::vector<std::string>& arguments, const Model& model) {
  const std::vector<Port> ports = InputPorts(model).all;
  std::vector<InputFile> files;
  for (const std::string& argument : arguments) {
    const std::size_t length = name_length(argument, ports);
    if (length == std::string::npos) {
      files.push_back({.path = argument});
    } else {
      files.push_back({.name = argument.substr(0, length), .path = argument.substr(length + 1)});
    }
  }
  return files;
}

Files files_of(const Model& model, const std::filesystem::path& path,
               const std::vector<InputFile>& inputs) {
  Files files = files_of(model, path);
  for (const InputFile& input : inputs) files.push_back({"input", input.path});
  return files;
}

NamedArrays load_inputs(const std::vector<InputFile>& files, const InputPorts& ports) {
  std::vector<std::string> given;
  const auto is_taken = [&](const std::string& name) {
    given.push_back(name);
    return std::ranges::count(ports.all, name, &Port::name) > 0;
  };
  NamedArrays inputs;
  for (const auto& [name, path] : files) {
    if (name) {
      inputs.emplace_back(given.emplace_back(*name), load_npy(path));
    } else {
      std::ranges::move(load_npz(path, is_taken), std::back_inserter(inputs));
    }
  }
  // An array that was passed over may be the missing input under a wrong name.
  for (const Port& port : ports.required) {
    if (given.size() == inputs.size() || std::ranges::count(given, port.name) > 0) continue;
    throw Error(fmt::format("missing input \"{}\": the arrays that were given are [{}]", port.name,
                            fmt::join(given, ", ")));
  }
  return converted_for(std::move(inputs), ports.all);
}

}  // namespace plait::cli
