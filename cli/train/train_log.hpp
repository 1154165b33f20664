#pragma once

#include <plait/train.hpp>

#include <filesystem>
#include <fstream>
#include <string>

namespace plait::cli {

/// The file of `--log`: a line of JSON for each step, and for each validation.
class TrainLog {
 public:
  /// With an empty `path`, nothing is written.
  TrainLog(std::filesystem::path path, bool appends);

  void record(std::int64_t step, double loss, double seconds);
  void record(std::int64_t step, const Trainer::Validation& validation);

 private:
  void write(std::int64_t step, const std::string& fields);

  std::filesystem::path path_;
  std::ofstream file_;
};

}  // namespace plait::cli
