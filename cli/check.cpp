#include <fmt/format.h>
#include <plait/plait.hpp>

#include <algorithm>

#include "commands.hpp"
#include "inputs.hpp"
#include "text.hpp"

namespace plait::cli {
namespace {

namespace fs = std::filesystem;

fs::path find_model(const fs::path& folder) {
  if (fs::is_regular_file(folder)) {
    throw Error(folder.string() + ": expected a folder with model.onnx and test_data_set_N/");
  }
  const bool is_converted =
      !fs::exists(folder / "model.onnx") && fs::exists(folder / "model.plait");
  return folder / (is_converted ? "model.plait" : "model.onnx");
}

/// In order of their numbers.
std::vector<fs::path> find_data_sets(const fs::path& folder) {
  std::vector<fs::path> data_sets;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    const bool is_data_set = entry.path().filename().string().starts_with("test_data_set_");
    if (is_data_set && entry.is_directory()) data_sets.push_back(entry.path());
  }
  if (data_sets.empty()) throw Error(folder.string() + ": there is no test_data_set_N folder");
  std::ranges::sort(data_sets, {},
                    [](const fs::path& path) { return std::pair(path.native().size(), path); });
  return data_sets;
}

/// Loads "input_0.pb" or "output_0.pb", and those that follow: one for each port.
std::vector<Array> load_tensors(const fs::path& data_set, std::string_view kind,
                                const std::vector<Port>& ports) {
  const auto file = [&](std::size_t i) { return data_set / fmt::format("{}_{}.pb", kind, i); };
  std::vector<Array> tensors;
  while (tensors.size() < ports.size()) tensors.push_back(load_onnx_tensor(file(tensors.size())));
  if (const fs::path extra = file(ports.size()); fs::exists(extra)) {
    throw Error(fmt::format("{}: the model has no such {}", extra.string(), kind));
  }
  return tensors;
}

/// "inputs.npz" or "outputs.npz", unless the data set has those tensors in ONNX's files.
std::optional<fs::path> find_archive(const fs::path& data_set, std::string_view kind,
                                     const std::vector<Port>& ports) {
  if (fs::exists(data_set / fmt::format("{}_0.pb", kind))) return std::nullopt;
  fs::path archive = data_set / fmt::format("{}s.npz", kind);
  if (fs::exists(archive)) return archive;
  if (ports.empty()) return std::nullopt;
  throw Error(fmt::format("{0}: there is neither {1}s.npz nor {1}_0.pb", data_set.string(), kind));
}

/// One for each port. An array without a port is an error, as it would go unchecked.
std::vector<Array> load_outputs(const fs::path& archive, const std::vector<Port>& ports) {
  const NamedArrays arrays = load_npz(archive);
  for (const auto& [name, array] : arrays) {
    if (std::ranges::count(ports, name, &Port::name) > 0) continue;
    throw Error(fmt::format("{}: the model has no output \"{}\"", archive.string(), name));
  }
  std::vector<Array> outputs;
  for (const Port& port : ports) {
    const auto found = std::ranges::find(arrays, port.name, &NamedArrays::value_type::first);
    if (found == arrays.end()) {
      throw Error(fmt::format("{}: there is no array \"{}\"", archive.string(), port.name));
    }
    outputs.push_back(found->second);
  }
  return outputs;
}

/// Keeps the worse error, and the earlier complaint.
void merge(Comparison& total, const Comparison& part) {
  total.worst_error = std::max(total.worst_error, part.worst_error);
  if (total.complaint.empty()) total.complaint = part.complaint;
}

Comparison check_data_set(const Executable& model, const InputPorts& ports,
                          const fs::path& data_set, Tolerance tolerance) {
  const std::optional<fs::path> given = find_archive(data_set, "input", model.inputs());
  const std::vector<Array> inputs = [&] {
    if (given) return model.arrange(load_inputs({{.path = *given}}, ports));
    return load_tensors(data_set, "input", model.inputs());
  }();
  const std::optional<fs::path> wanted = find_archive(data_set, "output", model.outputs());
  const std::vector<Array> expected = wanted ? load_outputs(*wanted, model.outputs())
                                             : load_tensors(data_set, "output", model.outputs());
  std::vector<Array> actual;
  try {
    actual = model.run(inputs);
  } catch (const Error& error) {
    throw Error(fmt::format("{}: {}", data_set.string(), error.what()));
  }

  Comparison total;
  for (std::size_t i = 0; i < expected.size(); ++i) {
    Comparison output = compare(actual[i], expected[i], tolerance);
    if (!output.complaint.empty()) {
      output.complaint = fmt::format("{}: output \"{}\": {}", data_set.string(),
                                     model.outputs()[i].name, output.complaint);
    }
    merge(total, output);
  }
  return total;
}

Comparison check_folder(const fs::path& folder, Tolerance tolerance,
                        const CompileOptions& options) {
  Model loaded = load(find_model(folder));
  const InputPorts ports(loaded);
  const Executable model = compile(std::move(loaded), options);
  Comparison total;
  for (const fs::path& data_set : find_data_sets(folder)) {
    merge(total, check_data_set(model, ports, data_set, tolerance));
  }
  return total;
}

bool report_folder(const fs::path& folder, Tolerance tolerance, const CompileOptions& options) {
  try {
    const Comparison result = check_folder(folder, tolerance, options);
    const bool passed = result.complaint.empty();
    print_out("{:<4}  {}: worst error {:.3g}\n", passed ? "ok" : "FAIL", folder.string(),
              result.worst_error);
    if (!passed) print_message(result.complaint);
    return passed;
  } catch (const std::runtime_error& error) {
    print_out("FAIL  {}: could not be run\n", folder.string());
    print_message(error.what());
    return false;
  }
}

}  // namespace

bool check_command(const CheckArguments& arguments, const CompileOptions& options) {
  std::size_t passed = 0;
  for (const fs::path& folder : arguments.folders) {
    if (report_folder(folder, arguments.tolerance, options)) ++passed;
    std::fflush(stdout);
  }
  print_out("{} of {} passed\n", passed, arguments.folders.size());
  return passed == arguments.folders.size();
}

}  // namespace plait::cli
