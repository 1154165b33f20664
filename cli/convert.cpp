#include <fmt/format.h>
#include <plait/declarations.hpp>
#include <plait/narrow.hpp>
#include <plait/save.hpp>
#include <plait/symbols.hpp>

#include <algorithm>
#include <cmath>

#include "commands.hpp"
#include "elements.hpp"
#include "files.hpp"
#include "inputs.hpp"
#include "platform/paths.hpp"
#include "text.hpp"

namespace plait::cli {
namespace {

std::string percent_text(double share) { return fmt::format("{:.3g}%", 100 * share); }

/// Empty if no weight has become of that type.
std::string bytes_report(const Narrowed& narrowed, WeightType type) {
  std::int64_t count = 0;
  std::int64_t before = 0;
  std::int64_t after = 0;
  for (const NarrowedWeight& weight : narrowed.weights) {
    if (weight.type != type || !weight.obstacle.empty()) continue;
    ++count;
    before += static_cast<std::int64_t>(weight.bytes_before);
    after += static_cast<std::int64_t>(weight.bytes_after);
  }
  if (count == 0) return "";
  return fmt::format("{} weight{} stored as {}: {} bytes, from {}\n", count, count == 1 ? "" : "s",
                     to_string(type), with_separators(after), with_separators(before));
}

std::string weights_report(const Narrowed& narrowed, WeightType type) {
  std::string kept;
  const NarrowedWeight* worst = nullptr;
  for (const NarrowedWeight& weight : narrowed.weights) {
    if (!weight.obstacle.empty()) {
      kept += fmt::format("kept \"{}\" as it is: {}\n", weight.name, weight.obstacle);
    } else if (worst == nullptr || weight.error > worst->error) {
      worst = &weight;
    }
  }
  if (worst == nullptr) return fmt::format("no weight to store as {}\n{}", to_string(type), kept);
  const std::string others = type == WeightType::i4 ? bytes_report(narrowed, WeightType::i8) : "";
  return fmt::format("{}{}relative error of the weights: {} overall, {} at worst, in \"{}\"\n{}",
                     bytes_report(narrowed, type), others, percent_text(narrowed.error),
                     percent_text(worst->error), worst->name, kept);
}

std::string change_text(const Array& before, const Array& after) {
  if (before.shape() != after.shape()) {
    return fmt::format("{}, from {}", type_text(after), type_text(before));
  }
  std::int64_t changed = 0;
  Number worst = 0;
  Number squared_error = 0;
  Number squared_norm = 0;
  for (std::int64_t position = 0; position < before.size(); ++position) {
    const Number value = element(before, position);
    const Number error = distance(element(after, position), value);
    if (error > 0) ++changed;
    worst = std::max(worst, error);
    squared_error += error * error;
    if (std::isfinite(value)) squared_norm += value * value;
  }
  if (changed == 0) return "no change";
  if (!is_float(before.dtype())) {
    return fmt::format("{} of {} elements differ", changed, before.size());
  }
  return fmt::format("relative error {}, largest difference {:.3g}",
                     percent_text(static_cast<double>(std::sqrt(squared_error / squared_norm))),
                     static_cast<double>(worst));
}

std::string outputs_report(const Model& wide, const Model& narrow, const NamedArrays& inputs,
                           const CompileOptions& options) {
  const auto outputs_of = [&](const Model& model) {
    const Executable executable = compile(model, options);
    return executable.run(executable.arrange(inputs));
  };
  const std::vector<Array> before = outputs_of(wide);
  const std::vector<Array> after = outputs_of(narrow);
  std::string text;
  for (std::size_t i = 0; i < before.size(); ++i) {
    text += fmt::format("output \"{}\": {}\n", wide.outputs()[i].name,
                        change_text(before[i], after[i]));
  }
  return text;
}

}  // namespace

void convert_command(const ConvertArguments& arguments, const CompileOptions& options) {
  if (arguments.int8_activations && !arguments.inputs.empty() &&
      (options.precise || options.device != Device::cpu)) {
    throw Error(
        fmt::format("the report would miss the error of --activations int8, as {} keeps "
                    "activations as floats",
                    options.precise ? "--precise" : "that --device"));
  }
  Model model = load(arguments.model);
  const std::vector<InputFile> files = parse_inputs(arguments.inputs, model);
  // A .plait file keeps all of a model, so it may replace one. ONNX does not.
  const char* const role =
      platform::has_extension(arguments.output, ".onnx") ? "ONNX output" : "model";
  check_outputs(files_of(model, arguments.model, files), {{role, arguments.output}});
  // Nor is an ONNX file replaced, whatever its name. Only those declare their ports' sizes.
  if (!declarations(model).size_names.empty() &&
      !platform::has_extension(arguments.output, ".plait")) {
    require_separate({{"model", arguments.model}}, {{"output", arguments.output}});
  }
  require_honest_name(arguments.output, {".plait", ".onnx", ".safetensors"});
  const Substitution sizes(arguments.dims.begin(), arguments.dims.end());
  if (!sizes.empty()) model = substitute(model, sizes);
  if (!arguments.weights) {
    save(arguments.output, model);
    return;
  }
  const NamedArrays inputs = load_inputs(files, InputPorts(model));
  const Narrowed narrowed =
      narrow_weights(model, {*arguments.weights, arguments.int8_activations}, options);
  std::string report = weights_report(narrowed, *arguments.weights);
  if (!arguments.inputs.empty()) report += outputs_report(model, narrowed.model, inputs, options);
  save(arguments.output, narrowed.model);
  print_out("{}", report);
}

}  // namespace plait::cli
