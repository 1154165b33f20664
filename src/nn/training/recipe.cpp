#include "nn/training/recipe.hpp"

#include <cmath>
#include <limits>
#include <numbers>

#include "base/error.hpp"
#include "driver/options.hpp"

namespace plait::training {
namespace {

void require_at_least(std::int64_t lowest, std::string_view name,
                      std::optional<std::int64_t> count) {
  if (count && *count < lowest) fail("{} is {}, but must be {} or more", name, *count, lowest);
}

void require_not_negative(std::string_view name, std::optional<double> value) {
  if (value && (!std::isfinite(*value) || *value < 0)) {
    fail("{} is {}, but must be finite and not negative", name, *value);
  }
}

void require_positive(std::string_view name, std::optional<double> value) {
  if (value && (!std::isfinite(*value) || *value <= 0)) {
    fail("{} is {}, but must be finite and above 0", name, *value);
  }
}

}  // namespace

void require_valid(const TrainOptions& options) {
  driver::require_valid(options.compile);
  require_not_negative("the learning rate", options.learning_rate);
  require_not_negative("the weight decay", options.weight_decay);
  require_positive("the norm to clip to", options.clip);
  require_positive("the adapters' alpha", options.lora_alpha);
  require_at_least(1, "the batch size", options.batch);
  require_at_least(0, "the number of epochs", options.epochs);
  require_at_least(0, "the number of steps", options.steps);
  require_at_least(0, "the warmup", options.warmup);
  require_at_least(1, "the number of batches to accumulate", options.accumulate);
  require_at_least(1, "the number of classes", options.classes);
  require_at_least(1, "the adapters' rank", options.lora);
  require_at_least(1, "the memory in MiB", options.memory);
  if (options.lora_alpha && !options.lora) fail("lora_alpha is set, but lora is not");
}

Schedule Schedule::of(const TrainOptions& options, std::int64_t steps_per_epoch) {
  if (options.epochs > std::numeric_limits<std::int64_t>::max() / steps_per_epoch) {
    fail("{} epochs of {} steps are too many to count", options.epochs, steps_per_epoch);
  }
  return {options.schedule, options.warmup,
          options.steps.value_or(options.epochs * steps_per_epoch)};
}

double Schedule::factor(std::int64_t steps_done) const {
  if (falls() && steps_done >= total_steps) {
    fail("the schedule has ended with step {}; for a longer run, set more epochs or steps",
         total_steps);
  }
  const auto ratio = [](std::int64_t part, std::int64_t whole) {
    return static_cast<double>(part) / static_cast<double>(whole);
  };
  if (steps_done < warmup) return ratio(steps_done, warmup);
  if (!falls()) return 1;
  const double passed = ratio(steps_done - warmup, total_steps - warmup);
  if (kind == TrainOptions::Schedule::linear) return 1 - passed;
  return (1 + std::cos(std::numbers::pi * passed)) / 2;
}

}  // namespace plait::training
