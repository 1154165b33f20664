#pragma once

#include <functional>

#include "nn/training/programs/batch_programs.hpp"

namespace plait::training {

/// Measures a run's weights on other examples, in evaluation mode. The ranks share out the work.
class Validator {
 public:
  /// `task` has the objective of the labels of `data`, whose parts have all been opened.
  Validator(const Task& task, Dataset data, const Team& team, const CompileOptions& options);

  /// `weights` are the trained ones and then the statistics, widened. Throws `Stopped` once
  /// `should_stop` gives true.
  Trainer::Validation run(const std::vector<Array>& weights,
                          const std::function<bool()>& should_stop);

 private:
  Batches batches_;
  BatchPrograms programs_;
  int shares_;
};

}  // namespace plait::training
