#pragma once

// The checkpoint file, which docs/training.md specifies. Users keep these: every version that was
// ever written must go on being read.

#include <plait/train.hpp>

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "nn/training/selection.hpp"

namespace plait::training {

/// All that changes as a run goes on.
struct Progress {
  std::int64_t steps = 0;
  double learning_rate = 0;
  double weight_decay = 0;
  /// The trained weights, and then each of the optimizer's moments of them in turn. f16 and bf16
  /// are kept in f32.
  std::vector<Array> state;
};

/// All that a resumed run must share with the one that it continues.
struct Identity {
  std::map<std::string, std::string> settings;
  std::vector<std::string> weight_names;
};

Identity identify(const Model& model, const Selection& weights, const std::vector<Array>& examples,
                  const TrainOptions& options);

void write_checkpoint(const std::filesystem::path& path, const Identity& identity,
                      const Progress& progress);

/// Throws `Error` if the file is of another run, or its arrays are not typed as those of `start`.
Progress read_checkpoint(const std::filesystem::path& path, const Identity& identity,
                         const Progress& start);

}  // namespace plait::training
