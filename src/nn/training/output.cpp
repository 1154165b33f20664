#include "nn/training/output.hpp"

#include "base/error.hpp"
#include "driver/model.hpp"
#include "driver/weights/new_values.hpp"
#include "driver/weights/weights.hpp"
#include "formats/onnx/export/export.hpp"
#include "formats/onnx/weights/write.hpp"
#include "nn/adapt/merge.hpp"
#include "nn/adapt/onnx_adapters.hpp"
#include "platform/paths.hpp"

namespace plait::training {
namespace {

/// The model's ONNX file, with only the changes that training has made.
void write_own_file(const std::filesystem::path& path, const Model& model,
                    const adapt::Adapters& adapters, const NamedArrays& tuned) {
  const onnx::Source& source = model.state().source.value();
  onnx::GraphEditor file(source);
  const auto [merged, kept] = adapt::merge(
      adapters, model, [&](const auto& layer) { return adapt::can_hold_adapter(file, layer); });
  for (const adapt::Adapter& adapter : kept) add_adapter_nodes(file, adapter);
  write_with_weights(path, kept.empty() ? source : file.edited(), tuned, onnx::largest_protobuf,
                     merged);
}

}  // namespace

void write_model(const std::filesystem::path& path, const Task& task, NamedArrays tuned) {
  for (const auto& [weight, tie] : task.weights.tied) {
    tuned.emplace_back(weight.name, tie.follow(tuned[tie.leader].second));
  }
  const adapt::Adapters adapters = adapt::take_tuned(task.weights.adapters, tuned);
  if (task.model.state().source && !platform::has_extension(path, ".plait")) {
    write_own_file(path, task.model, adapters, tuned);
    return;
  }
  const adapt::Merged merged = adapt::merge(adapters, task.model, [](const auto&) { return true; });
  for (const auto& [name, make] : merged.weights) tuned.emplace_back(name, make());
  if (platform::has_extension(path, ".onnx") || platform::has_extension(path, ".pb")) {
    const Model model = driver::with_values(task.model, tuned);
    onnx::export_model(path, with_adapter_nodes(driver::exact_contents_of(model), merged.kept));
  } else {
    plait_file::write(path, with_adapter_nodes(driver::exact_contents_of(task.model), merged.kept),
                      tuned);
  }
}

void write_adapters(const std::filesystem::path& path, const Task& task, const NamedArrays& tuned) {
  if (!task.weights.is_lora) {
    fail("{}: there are no adapters to save, as the run has no lora", path.string());
  }
  if (task.weights.adapters.empty()) {
    fail("{}: there are no adapters to save, as only the new head trains; save the model",
         path.string());
  }
  NamedArrays values = tuned;
  adapt::save_adapters(path, adapt::take_tuned(task.weights.adapters, values));
}

}  // namespace plait::training
