#include <fmt/format.h>
#include <fmt/ranges.h>
#include <plait/plait.hpp>

#include <algorithm>
#include <cmath>
#include <limits>
#include <set>

#include "commands.hpp"
#include "elements.hpp"
#include "files.hpp"
#include "inputs.hpp"
#include "platform/paths.hpp"
#include "text.hpp"

namespace plait::cli {
namespace {

/// An output that the model lists twice appears once.
NamedArrays name_outputs(const std::vector<Array>& outputs, const std::vector<Port>& ports) {
  NamedArrays named;
  std::set<std::string_view> seen;
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (seen.insert(ports[i].name).second) named.emplace_back(ports[i].name, outputs[i]);
  }
  return named;
}

std::string first_elements(const Array& array) {
  constexpr std::int64_t most_shown = 10;
  std::string text;
  for (std::int64_t position = 0; position < std::min(array.size(), most_shown); ++position) {
    text += (position > 0 ? ", " : "") + element_text(element(array, position), array.dtype());
  }
  return array.size() > most_shown ? text + ", ..." : text;
}

/// The range and mean leave NaNs out, and count them.
std::string statistics(const Array& array) {
  Number lowest = std::numeric_limits<Number>::infinity();
  Number highest = -lowest;
  Number sum = 0;
  std::int64_t count = 0;
  for (std::int64_t position = 0; position < array.size(); ++position) {
    const Number value = element(array, position);
    if (std::isnan(value)) continue;
    lowest = std::min(lowest, value);
    highest = std::max(highest, value);
    sum += value;
    ++count;
  }
  if (count == 0) return "all NaN";
  const std::string nans =
      count < array.size() ? fmt::format(", {} NaN", array.size() - count) : "";
  return fmt::format("min {}, max {}, mean {}{}", element_text(lowest, array.dtype()),
                     element_text(highest, array.dtype()), element_text(sum / count, DType::f64),
                     nans);
}

void print_summary(const std::string& name, const Array& array) {
  print_out("{}: {}\n", printable(name), type_text(array));
  if (array.size() > 0) print_out("  {}\n", first_elements(array));
  if (array.size() > 1) print_out("  {}\n", statistics(array));
}

/// An npy file holds one array.
void require_one_output(const std::filesystem::path& path, const std::vector<Port>& ports) {
  std::set<std::string_view> names;
  for (const Port& port : ports) names.insert(port.name);
  if (names.size() == 1) return;
  throw Error(fmt::format(
      "{}: an npy file holds one array, but the model has {} outputs, [{}]; name a .npz file",
      path.string(), names.size(), fmt::join(names, ", ")));
}

}  // namespace

void run_command(const RunArguments& arguments, const CompileOptions& options) {
  Model model = load(arguments.model);
  const std::vector<InputFile> files = parse_inputs(arguments.inputs, model);
  check_outputs(files_of(model, arguments.model, files), {{"output", arguments.output}});
  require_honest_name(arguments.output, {".npz", ".npy"});
  const bool is_npy = platform::has_extension(arguments.output, ".npy");
  if (is_npy) require_one_output(arguments.output, model.outputs());

  const InputPorts ports(model);
  const Executable executable = compile(std::move(model), options);
  const NamedArrays inputs = load_inputs(files, ports);
  const NamedArrays outputs =
      name_outputs(executable.run(executable.arrange(inputs)), executable.outputs());
  if (arguments.output.empty()) {
    for (const auto& [name, array] : outputs) print_summary(name, array);
  } else if (is_npy) {
    save_npy(arguments.output, outputs.front().second);
  } else {
    save_npz(arguments.output, outputs);
  }
}

}  // namespace plait::cli
