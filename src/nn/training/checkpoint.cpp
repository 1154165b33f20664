#include "nn/training/checkpoint.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <limits>
#include <span>
#include <unordered_map>

#include "base/error.hpp"
#include "base/text.hpp"
#include "driver/model.hpp"
#include "formats/onnx/weights/weights.hpp"
#include "formats/safetensors.hpp"
#include "nn/training/data/fingerprint.hpp"
#include "platform/build_id.hpp"

namespace plait::training {
namespace {

using Metadata = std::map<std::string, std::string>;

constexpr std::string_view format_name = "plait-checkpoint";
constexpr std::int64_t newest_version = 3;
/// Far beyond any run, and far from overflowing.
constexpr double most_steps = 0x1p53;
constexpr int most_axes = 64;

constexpr std::array<std::string_view, 3> state_prefixes = {"weight/", "first_moment/",
                                                            "second_moment/"};
constexpr const char* stored_weights = "as stored";
/// Version 1 has none, as its random ops followed no seed.
constexpr const char* dropout_seed = "dropout_seed";
constexpr const char* unfinished_validation = "unfinished_validation";

const std::string& entry(const Metadata& metadata, const std::string& key) {
  const auto found = metadata.find(key);
  if (found == metadata.end()) fail("the checkpoint is damaged: it has no \"{}\"", key);
  return found->second;
}

template <class Number>
Number number(const Metadata& metadata, const std::string& key, Number lowest = 0) {
  const std::string& text = entry(metadata, key);
  Number value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size() ||
      !(value >= lowest && static_cast<double>(value) <= most_steps)) {
    fail("the checkpoint is damaged: its \"{}\" is \"{}\"", key, text);
  }
  return value;
}

/// The settings that version 3 has added.
Metadata recipe_of(const TrainOptions& options, const Schedule& schedule) {
  const auto text = [](const auto& value) { return value ? fmt::format("{}", *value) : "none"; };
  constexpr std::array schedules = {"constant", "linear", "cosine"};
  std::optional<double> alpha = options.lora_alpha;
  if (options.lora && !alpha) alpha = static_cast<double>(*options.lora);
  return {{"accumulate", std::to_string(options.accumulate)},
          {"clip", text(options.clip)},
          {"warmup", std::to_string(schedule.warmup)},
          {"schedule", schedules.at(static_cast<std::size_t>(schedule.kind))},
          {"schedule_steps", schedule.falls() ? std::to_string(schedule.total_steps) : "none"},
          {"classes", text(options.classes)},
          {"lora", text(options.lora)},
          {"lora_alpha", text(alpha)}};
}

/// The metadata of a checkpoint of any version, as the newest has them.
Metadata upgraded(Metadata metadata) {
  const auto format = metadata.find("format");
  if (format == metadata.end() || format->second != format_name) {
    fail("this safetensors file is not a training checkpoint");
  }
  const auto version = number<std::int64_t>(metadata, "version");
  if (version > newest_version) {
    fail("the checkpoint has format version {}, but this release of Plait reads only up to {}",
         version, newest_version);
  }
  if (version < 2) {
    metadata["weights"] = stored_weights;
    metadata["class_axis"] = "-1";
    metadata["loss_scale"] = fmt::format("{}", highest_loss_scale);
  }
  if (version < 3) metadata.merge(recipe_of({}, {}));
  return metadata;
}

/// Gives what `use` makes of a checkpoint. Its errors start with the path.
template <class Use>
auto with_checkpoint(const std::filesystem::path& path, const Use& use) {
  Safetensors file = read_safetensors(path);
  try {
    file.metadata = upgraded(std::move(file.metadata));
    return use(file);
  } catch (const Error& error) {
    fail("{}: {}", path.string(), error.what());
  }
}

Outline to_outline(const Safetensors& file) {
  Outline outline = {entry(file.metadata, "weights") == stored_weights,
                     number<int>(file.metadata, "class_axis", -most_axes)};
  const std::string_view prefix = state_prefixes.front();
  for (const auto& [name, array] : file.arrays) {
    if (name.starts_with(prefix)) outline.trained.push_back(name.substr(prefix.size()));
  }
  return outline;
}

/// Whether the checkpoint's value for `key` says anything about this run.
bool is_comparable(const Metadata& stored, const std::string& key, const Identity& identity) {
  if (key == dropout_seed) return stored.contains(key);
  if (key != "model" || !identity.build) return true;
  const auto build = stored.find("build");
  return build != stored.end() && build->second == *identity.build;
}

void require_same_settings(const Metadata& stored, const Identity& identity) {
  for (const auto& [key, value] : identity.settings) {
    if (!is_comparable(stored, key, identity) || entry(stored, key) == value) continue;
    if (key == "data") fail("the checkpoint does not fit this run: it is for other data");
    if (key == "schedule_steps") {
      fail(
          "the checkpoint does not fit this run: its schedule ends with step {}, not {}; give the "
          "same --epochs or --steps, or start a new run from the tuned model",
          entry(stored, key), value);
    }
    if (key == "model") {
      if (entry(stored, key) == identity.stored_model) continue;
      fail("the checkpoint does not fit this run: it is for another model, or other weights of it");
    }
    fail("the checkpoint does not fit this run: its {} is {}, not {}", key, entry(stored, key),
         value);
  }
}

Array take(std::map<std::string, Array>& stored, const std::string& name, const Array& like) {
  const auto found = stored.extract(name);
  if (!found) fail("the checkpoint does not fit this model: it has no tensor \"{}\"", name);
  const Array& array = found.mapped();
  if (array.dtype() != like.dtype() || array.shape() != like.shape()) {
    fail("the checkpoint does not fit this model: its tensor \"{}\" is {}, not {}", name,
         type_text(array), type_text(like));
  }
  return array.copy();
}

Progress to_progress(const Safetensors& file, const Identity& identity, Progress progress) {
  require_same_settings(file.metadata, identity);
  progress.steps = number<std::int64_t>(file.metadata, "steps");
  progress.learning_rate = number<double>(file.metadata, "learning_rate");
  progress.weight_decay = number<double>(file.metadata, "weight_decay");
  progress.loss_scale = number(file.metadata, "loss_scale", std::numeric_limits<double>::min());
  progress.has_unfinished_validation = file.metadata.contains(unfinished_validation);

  std::map<std::string, Array> stored(file.arrays.begin(), file.arrays.end());
  for (std::size_t i = 0; i < progress.state.size(); ++i) {
    progress.state[i] = take(stored, identity.state_names[i], progress.state[i]);
  }
  if (!stored.empty()) {
    fail("the checkpoint does not fit this model: its tensor \"{}\" has no place",
         stored.begin()->first);
  }
  return progress;
}

/// The ops and their connections. Checkpoints store its hash, so its form cannot change.
std::string signature_of(const ir::Function& function) {
  std::unordered_map<const ir::Node*, std::size_t> numbers;
  const auto use = [&](const ir::Value& x) {
    return fmt::format("{}.{}", numbers.at(x.node.get()), x.index);
  };
  std::string text;
  for (const ir::NodePtr& node : function.nodes()) {
    numbers.emplace(node.get(), numbers.size());
    text += fmt::format("{}({})\n", name_of(node->op()), join(node->operands(), ",", use));
    for (const auto& [name, region] : regions_of(node->op())) text += signature_of(*region);
  }
  return text + join(function.results(), ",", use) + "\n";
}

std::string signature_of(const Model::State& model) {
  if (model.source) return onnx::graph_signature(*model.source);
  return signature_of(model.unfolded ? *model.unfolded : model.function());
}

/// The values that change are left out, so that a run can go on from its own output.
std::string model_fingerprint(std::string_view signature, const Selection& weights) {
  Fingerprint graph;
  graph.add(signature);
  for (const Weight& weight : weights.frozen) {
    graph.add(weight.name);
    graph.add(weight.value);
  }
  for (const auto& [weight, tie] : weights.tied) {
    graph.add(fmt::format("{} = {} {}", weight.name, tie.leader, tie.is_transposed));
  }
  return graph.text();
}

std::string build_fingerprint() {
  const std::span id = platform::build_id();
  return fmt::format("{:016x}", XXH64(id.data(), id.size(), 0));
}

}  // namespace

Outline read_outline(const std::filesystem::path& path) {
  return with_checkpoint(path, to_outline);
}

Identity identify(const Task& task, const std::string& data, const TrainOptions& options,
                  const Schedule& schedule, int moments, bool has_stored_weights) {
  const Selection& weights = task.weights;
  const Model::State& model = task.model.state();
  constexpr std::array optimizers = {"sgd", "adam", "adamw"};
  Identity identity;
  identity.settings = {{"model", model_fingerprint(signature_of(model), weights)},
                       {"data", data},
                       {"loss", std::string(name_of(options.loss))},
                       {"optimizer", optimizers.at(static_cast<std::size_t>(options.optimizer))},
                       {"batch", std::to_string(options.batch)},
                       {"seed", options.shuffle ? std::to_string(options.seed) : "unshuffled"}};
  identity.settings.merge(recipe_of(options, schedule));
  if (model.stored && has_stored_weights) {
    identity.stored_model = model_fingerprint(signature_of(*model.stored), weights);
  }
  if (!model.source && !model.stored) identity.build = build_fingerprint();
  identity.settings["weights"] = has_stored_weights ? stored_weights : "inferred";
  identity.settings["class_axis"] = std::to_string(task.objective.class_axis);
  identity.settings[dropout_seed] = std::to_string(options.seed);
  for (const std::string_view prefix : std::span(state_prefixes).first(1 + moments)) {
    for (const Weight& weight : weights.trained) {
      identity.state_names.push_back(std::string(prefix) + weight.name);
    }
  }
  for (const Weight& weight : weights.statistics) {
    identity.state_names.push_back("statistic/" + weight.name);
  }
  return identity;
}

void write_checkpoint(const std::filesystem::path& path, const Identity& identity,
                      const Progress& progress) {
  Safetensors file = {.metadata = identity.settings};
  file.metadata["format"] = format_name;
  file.metadata["version"] = std::to_string(newest_version);
  if (identity.build) file.metadata["build"] = *identity.build;
  file.metadata["steps"] = std::to_string(progress.steps);
  // The shortest text that reads back as the same bits.
  file.metadata["learning_rate"] = fmt::format("{}", progress.learning_rate);
  file.metadata["weight_decay"] = fmt::format("{}", progress.weight_decay);
  file.metadata["loss_scale"] = fmt::format("{}", progress.loss_scale);
  if (progress.has_unfinished_validation) file.metadata[unfinished_validation] = "true";
  for (std::size_t i = 0; i < progress.state.size(); ++i) {
    file.arrays.emplace_back(identity.state_names[i], progress.state[i]);
  }
  write_safetensors(path, file);
}

Progress read_checkpoint(const std::filesystem::path& path, const Identity& identity,
                         const Progress& start) {
  return with_checkpoint(
      path, [&](const Safetensors& file) { return to_progress(file, identity, start); });
}

}  // namespace plait::training
