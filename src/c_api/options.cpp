#include "c_api/options.hpp"

#include <algorithm>
#include <cmath>
#include <optional>
#include <string>

#include "c_api/arguments.hpp"
#include "c_api/tensors.hpp"

namespace plait::c_api {
namespace {

Device device_of(plait_device device) {
  if (device == PLAIT_CPU) return Device::cpu;
  if (device == PLAIT_OPENCL) return Device::opencl;
  if (device == PLAIT_CUDA) return Device::cuda;
  refuse("device is {}, but must be PLAIT_CPU, PLAIT_OPENCL or PLAIT_CUDA", device);
}

TrainOptions::Loss loss_of(plait_loss loss) {
  if (loss == PLAIT_CROSS_ENTROPY) return TrainOptions::Loss::cross_entropy;
  if (loss == PLAIT_MSE) return TrainOptions::Loss::mse;
  if (loss == PLAIT_BINARY_CROSS_ENTROPY) return TrainOptions::Loss::binary_cross_entropy;
  refuse("loss is {}, but must be PLAIT_CROSS_ENTROPY, PLAIT_MSE or PLAIT_BINARY_CROSS_ENTROPY",
         loss);
}

TrainOptions::Schedule schedule_of(plait_schedule schedule) {
  if (schedule == PLAIT_CONSTANT) return TrainOptions::Schedule::constant;
  if (schedule == PLAIT_LINEAR) return TrainOptions::Schedule::linear;
  if (schedule == PLAIT_COSINE) return TrainOptions::Schedule::cosine;
  refuse("schedule is {}, but must be PLAIT_CONSTANT, PLAIT_LINEAR or PLAIT_COSINE", schedule);
}

TrainOptions::Optimizer optimizer_of(plait_optimizer optimizer) {
  if (optimizer == PLAIT_ADAM) return TrainOptions::Optimizer::adam;
  if (optimizer == PLAIT_ADAMW) return TrainOptions::Optimizer::adamw;
  if (optimizer == PLAIT_SGD) return TrainOptions::Optimizer::sgd;
  refuse("optimizer is {}, but must be PLAIT_ADAM, PLAIT_ADAMW or PLAIT_SGD", optimizer);
}

/// 0 is unset.
std::optional<double> rate_of(double rate, std::string_view name) {
  if (!std::isfinite(rate) || rate < 0) {
    refuse("{} is {}, but must be finite and not negative", name, rate);
  }
  return rate > 0 ? std::optional(rate) : std::nullopt;
}

/// 0 is unset.
std::optional<std::int64_t> count_of(std::int64_t count, std::string_view name) {
  return checked_count(count, name) > 0 ? std::optional(count) : std::nullopt;
}

/// Copies, since a trainer reads its data at each step, and Plait keeps no caller's pointer.
NamedArrays copied_data(const plait_tensor* data, std::string_view name, std::int64_t count,
                        std::string_view count_name) {
  NamedArrays arrays = named_views_of(data, name, count, count_name);
  for (auto& [array_name, array] : arrays) {
    if (std::ranges::count(arrays, array_name, &NamedArrays::value_type::first) > 1) {
      refuse("{} has \"{}\" twice", name, array_name);
    }
    array = array.copy();
  }
  return arrays;
}

std::vector<Examples> examples_of(const plait_examples* first, const std::string& name,
                                  std::int64_t count) {
  std::vector<Examples> all;
  for (const plait_examples& given : checked_span(first, name, count, name + "_count")) {
    const std::string place = fmt::format("{}[{}]", name, all.size());
    if (given.reserved != 0) refuse("{} sets a field of a later release of Plait: reserved", place);
    if ((given.path == nullptr) == (given.tensor_count == 0)) {
      refuse("{} must have either a path or tensors", place);
    }
    if (given.path != nullptr) {
      all.emplace_back(std::filesystem::path(given.path));
    } else {
      all.emplace_back(copied_data(given.tensors, place + ".tensors", given.tensor_count,
                                   place + ".tensor_count"));
    }
  }
  return all;
}

std::vector<std::span<std::byte>> rooms_of(const plait_run_options& options) {
  const std::int64_t count = options.output_count;
  const std::span data = checked_span(options.output_data, "output_data", count, "output_count");
  const std::span bytes = checked_span(options.output_bytes, "output_bytes", count, "output_count");
  std::vector<std::span<std::byte>> rooms;
  rooms.reserve(data.size());
  for (std::size_t i = 0; i < data.size(); ++i) {
    try {
      rooms.push_back(
          checked_span(static_cast<std::byte*>(data[i]), "output_data", bytes[i], "output_bytes"));
    } catch (const InvalidArgument& error) {
      refuse("output {}: {}", i, error.what());
    }
  }
  return rooms;
}

std::function<bool()> stop_test_of(const plait_run_options& options) {
  if (options.stop_flag == nullptr && options.should_stop == nullptr) return nullptr;
  return [flag = options.stop_flag, ask = options.should_stop, context = options.context] {
    return (flag != nullptr && __atomic_load_n(flag, __ATOMIC_RELAXED) != 0) ||
           (ask != nullptr && ask(context) != 0);
  };
}

}  // namespace

SessionOptions session_options_of(const plait_session_options* given, std::string_view name) {
  const plait_session_options options = read_struct(given, name);
  SessionOptions settings = {
      .compile = {
          .device = device_of(options.device),
          .threads = static_cast<int>(checked_count(options.threads, "threads")),
          .precise = options.precise != 0,
          .cache = options.no_cache == 0,
          .device_index = static_cast<int>(checked_count(options.device_index, "device_index")),
          .tf32 = options.tf32 != 0,
          .fast = options.fast != 0}};

  const std::int64_t expected = options.expected_count;
  const auto names =
      checked_texts(options.expected_names, "expected_names", expected, "expected_count");
  const auto sizes =
      checked_span(options.expected_sizes, "expected_sizes", expected, "expected_count");
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (!settings.compile.expected_sizes.emplace(names[i], sizes[i]).second) {
      refuse("expected_names has \"{}\" twice", names[i]);
    }
  }

  const std::int64_t kept = options.kept_count;
  const auto outputs = checked_texts(options.kept_outputs, "kept_outputs", kept, "kept_count");
  const auto inputs = checked_texts(options.kept_inputs, "kept_inputs", kept, "kept_count");
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    settings.kept.push_back({std::string(outputs[i]), std::string(inputs[i])});
  }
  return settings;
}

RunOptions run_options_of(const plait_run_options* given) {
  const plait_run_options options = read_struct(given, "options");
  const std::int64_t limit = options.memory_limit;
  if (limit < 0) refuse("memory_limit is {}, but cannot be negative", limit);
  return {.outputs = rooms_of(options),
          .workspace = checked_span(static_cast<std::byte*>(options.workspace), "workspace",
                                    options.workspace_bytes, "workspace_bytes"),
          .memory_limit = limit > 0 ? std::optional<std::size_t>(limit) : std::nullopt,
          .should_stop = stop_test_of(options)};
}

TrainOptions train_options_of(const plait_trainer_options* given) {
  const plait_trainer_options options = read_struct(given, "options");
  if (options.reserved != 0) refuse("options sets a field of a later release of Plait: reserved");
  SessionOptions session = session_options_of(options.compile, "compile");
  if (!session.kept.empty()) {
    refuse("kept_count is {}, but a trainer keeps no outputs", session.kept.size());
  }
  TrainOptions settings = {
      .loss = loss_of(options.loss),
      .optimizer = optimizer_of(options.optimizer),
      .learning_rate = rate_of(options.learning_rate, "learning_rate"),
      .weight_decay = rate_of(options.weight_decay, "weight_decay"),
      .shuffle = options.no_shuffle == 0,
      .seed = options.seed,
      .compile = std::move(session.compile),
      .data_parallel = options.data_parallel != 0,
      .validation = examples_of(options.validation, "validation", options.validation_count),
      .epochs = count_of(options.epochs, "epochs").value_or(1),
      .steps = count_of(options.steps, "steps"),
      .warmup = count_of(options.warmup, "warmup").value_or(0),
      .schedule = schedule_of(options.schedule),
      .clip = rate_of(options.clip, "clip"),
      .accumulate = count_of(options.accumulate, "accumulate").value_or(1),
      .classes = count_of(options.classes, "classes"),
      .lora = count_of(options.lora, "lora"),
      .lora_alpha = rate_of(options.lora_alpha, "lora_alpha"),
      .memory = count_of(options.memory, "memory")};
  if (options.no_weight_decay != 0) {
    if (settings.weight_decay) {
      refuse("weight_decay is {}, but no_weight_decay is set", options.weight_decay);
    }
    settings.weight_decay = 0;
  }
  if (checked_count(options.batch, "batch") > 0) settings.batch = options.batch;
  if (options.class_axis != 0) settings.class_axis = options.class_axis;
  if (options.label != nullptr) settings.label = options.label;
  if (options.only != nullptr) settings.only = options.only;
  if (options.freeze != nullptr) settings.freeze = options.freeze;
  if (options.resume != nullptr) settings.resume = options.resume;
  return settings;
}

std::vector<Examples> train_data_of(const plait_tensor* data, std::int64_t data_count,
                                    const plait_trainer_options* given) {
  const plait_trainer_options options = read_struct(given, "options");
  std::vector<Examples> all = examples_of(options.more_data, "more_data", options.more_data_count);
  if (data_count != 0 || all.empty()) {
    all.emplace(all.begin(), copied_data(data, "data", data_count, "data_count"));
  }
  return all;
}

}  // namespace plait::c_api
