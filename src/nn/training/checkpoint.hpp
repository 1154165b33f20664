#pragma once

// The checkpoint file, which docs/reference/checkpoints.md specifies. Users keep these: every
// version that was ever written must go on being read.

#include <plait/train.hpp>

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "nn/training/forward.hpp"
#include "nn/training/recipe.hpp"

namespace plait::training {

/// Where the loss scale starts; step.cpp has its rule. It leaves f32 room for any sane gradient.
inline constexpr double highest_loss_scale = 0x1p40;

/// All that changes as a run goes on.
struct Progress {
  std::int64_t steps = 0;
  double learning_rate = 0;
  double weight_decay = 0;
  double loss_scale = highest_loss_scale;
  /// The trained weights, then each of the optimizer's moments of them in turn, and then the
  /// running statistics. f16 and bf16 are kept in f32.
  std::vector<Array> state;
  bool has_unfinished_validation = false;
};

/// All that a resumed run must share with the one that it continues.
struct Identity {
  std::map<std::string, std::string> settings;
  /// The tensor of the file for each array of `Progress::state`.
  std::vector<std::string> state_names;
  /// What version 1 has for the model of a .plait file: it knew the ops only as they are stored.
  std::optional<std::string> stored_model;
  /// Set if no file holds the model's graph, as when it was traced. Another build of Plait may then
  /// spell the same model in other ops, so its fingerprint of the model proves nothing.
  std::optional<std::string> build;
  /// The fingerprint of the validation data. The ranks must share it, but a resumed run need not.
  std::string validation;
};

/// What must be known of a checkpoint before the run that resumes it can be set up.
struct Outline {
  /// Whether the run began with version 1, and so neither unmerges nor ties any weights.
  bool has_stored_weights = false;
  std::optional<int> class_axis;
  std::vector<std::string> trained;
};

Outline read_outline(const std::filesystem::path& path);

/// `data` is the fingerprint of the examples. The optimizer keeps so many `moments` of each weight.
Identity identify(const Task& task, const std::string& data, const TrainOptions& options,
                  const Schedule& schedule, int moments, bool has_stored_weights);

void write_checkpoint(const std::filesystem::path& path, const Identity& identity,
                      const Progress& progress);

/// Throws `Error` if the file is of another run, or its arrays are not typed as those of `start`.
Progress read_checkpoint(const std::filesystem::path& path, const Identity& identity,
                         const Progress& start);

}  // namespace plait::training
