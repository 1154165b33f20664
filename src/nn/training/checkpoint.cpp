#include "nn/training/checkpoint.hpp"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <unordered_map>

#include "base/error.hpp"
#include "base/text.hpp"
#include "driver/model.hpp"
#include "formats/onnx/weights.hpp"
#include "formats/safetensors.hpp"

namespace plait::training {
namespace {

using Metadata = std::map<std::string, std::string>;

constexpr std::string_view format_name = "plait-checkpoint";
constexpr std::int64_t newest_version = 1;
/// Far beyond any run, and far from overflowing.
constexpr std::int64_t most_steps = std::int64_t{1} << 53;

/// The name of an array of `Progress::state`.
std::string stored_name(const Identity& identity, std::size_t position) {
  constexpr std::array prefixes = {"weight/", "first_moment/", "second_moment/"};
  const std::size_t count = identity.weight_names.size();
  return prefixes.at(position / count) + identity.weight_names[position % count];
}

/// XXH64 of a sequence of parts, each hashed with the hash so far as its seed.
class Fingerprint {
 public:
  void add(std::string_view text) { hash_ = XXH64(text.data(), text.size(), hash_); }
  void add(const Array& array) {
    add(type_text(array));
    add({static_cast<const char*>(array.data()), array.bytes()});
  }
  [[nodiscard]] std::string text() const { return fmt::format("{:016x}", hash_); }

 private:
  std::uint64_t hash_ = 0;
};

const std::string& entry(const Metadata& metadata, const std::string& key) {
  const auto found = metadata.find(key);
  if (found == metadata.end()) fail("the checkpoint is damaged: it has no \"{}\"", key);
  return found->second;
}

template <class Number>
Number number(const Metadata& metadata, const std::string& key) {
  const std::string& text = entry(metadata, key);
  Number value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size() ||
      !(value >= 0 && value <= most_steps)) {
    fail("the checkpoint is damaged: its \"{}\" is \"{}\"", key, text);
  }
  return value;
}

void require_known_format(const Metadata& metadata) {
  const auto format = metadata.find("format");
  if (format == metadata.end() || format->second != format_name) {
    fail("this safetensors file is not a training checkpoint");
  }
  if (const auto version = number<std::int64_t>(metadata, "version"); version > newest_version) {
    fail("the checkpoint has format version {}, but this release of Plait reads only up to {}",
         version, newest_version);
  }
}

void require_same_settings(const Metadata& stored, const Metadata& settings) {
  for (const auto& [key, value] : settings) {
    if (entry(stored, key) == value) continue;
    if (key == "data") fail("the checkpoint does not fit this run: it is for other data");
    if (key == "model") {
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
  require_known_format(file.metadata);
  require_same_settings(file.metadata, identity.settings);
  progress.steps = number<std::int64_t>(file.metadata, "steps");
  progress.learning_rate = number<double>(file.metadata, "learning_rate");
  progress.weight_decay = number<double>(file.metadata, "weight_decay");

  std::map<std::string, Array> stored(file.arrays.begin(), file.arrays.end());
  for (std::size_t i = 0; i < progress.state.size(); ++i) {
    progress.state[i] = take(stored, stored_name(identity, i), progress.state[i]);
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

}  // namespace

Identity identify(const Model& model, const Selection& weights, const std::vector<Array>& examples,
                  const TrainOptions& options) {
  // The trained weights' values are left out, so that a run can go on from its own output.
  Fingerprint graph;
  graph.add(signature_of(model.state()));
  for (const Weight& weight : weights.frozen) {
    graph.add(weight.name);
    graph.add(weight.value);
  }
  Fingerprint data;
  for (const Array& array : examples) data.add(array);

  constexpr std::array losses = {"cross-entropy", "mse"};
  constexpr std::array optimizers = {"sgd", "adam", "adamw"};
  Identity identity;
  identity.settings = {{"model", graph.text()},
                       {"data", data.text()},
                       {"loss", losses.at(static_cast<std::size_t>(options.loss))},
                       {"optimizer", optimizers.at(static_cast<std::size_t>(options.optimizer))},
                       {"batch", std::to_string(options.batch)},
                       {"seed", options.shuffle ? std::to_string(options.seed) : "unshuffled"}};
  for (const Weight& weight : weights.trained) identity.weight_names.push_back(weight.name);
  return identity;
}

void write_checkpoint(const std::filesystem::path& path, const Identity& identity,
                      const Progress& progress) {
  Safetensors file = {.metadata = identity.settings};
  file.metadata["format"] = format_name;
  file.metadata["version"] = std::to_string(newest_version);
  file.metadata["steps"] = std::to_string(progress.steps);
  // The shortest text that reads back as the same bits.
  file.metadata["learning_rate"] = fmt::format("{}", progress.learning_rate);
  file.metadata["weight_decay"] = fmt::format("{}", progress.weight_decay);
  for (std::size_t i = 0; i < progress.state.size(); ++i) {
    file.arrays.emplace_back(stored_name(identity, i), progress.state[i]);
  }
  write_safetensors(path, file);
}

Progress read_checkpoint(const std::filesystem::path& path, const Identity& identity,
                         const Progress& start) {
  const Safetensors file = read_safetensors(path);
  try {
    return to_progress(file, identity, start);
  } catch (const Error& error) {
    fail("{}: {}", path.string(), error.what());
  }
}

}  // namespace plait::training
