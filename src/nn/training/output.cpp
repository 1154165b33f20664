#include "nn/training/output.hpp"

#include "base/error.hpp"
#include "driver/model.hpp"
#include "driver/weights/new_values.hpp"
#include "driver/weights/weights.hpp"
#include "formats/extension.hpp"
#include "formats/onnx/export/export.hpp"
#include "formats/onnx/weights/write.hpp"

namespace plait::training {

void write_model(const std::filesystem::path& path, const Task& task, NamedArrays tuned) {
  for (const auto& [weight, tie] : task.weights.tied) {
    tuned.emplace_back(weight.name, tie.follow(tuned[tie.leader].second));
  }
  const std::optional<onnx::Source>& source = task.model.state().source;
  if (source && !has_extension(path, ".plait")) {
    write_with_weights(path, *source, tuned);
  } else if (has_extension(path, ".onnx") || has_extension(path, ".pb")) {
    onnx::export_model(path, driver::exact_contents_of(driver::with_values(task.model, tuned)));
  } else {
    plait_file::write(path, driver::exact_contents_of(task.model), tuned);
  }
}

void write_adapters(const std::filesystem::path& path, const Task& /*task*/,
                    const NamedArrays& /*tuned*/) {
  fail("{}: there are no adapters to save, as the run has no lora", path.string());
}

}  // namespace plait::training
