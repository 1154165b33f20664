#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "driver/run/runner.hpp"
#include "nn/training/forward.hpp"

namespace plait::training {

/// The memory that a run's programs may take. They run one at a time, so they share a workspace.
class ProgramMemory {
 public:
  /// Without `mib`, the limit is what the machine has when a program is compiled. The optimizer
  /// keeps so many `moments` of each trained weight.
  ProgramMemory(std::optional<std::int64_t> mib, const Task& task, std::size_t moments);

  /// Each is announced before any runs.
  void expect_program() { ++expected_; }

  /// Recomputes as much of `step` as it must, at the upper bounds of its symbols. Throws `Error`,
  /// with what it needs, if it cannot fit.
  driver::RunnerPtr compile(const ir::Function& step, const CompileOptions& options,
                            std::vector<driver::InPlace> in_place);

  std::vector<Array> run(const driver::Runner& runner, const std::vector<Array>& arguments,
                         int threads);

  /// Makes room for other work. The next run allocates it again.
  void free_workspace();

 private:
  std::optional<std::int64_t> mib_;
  /// What is held beside a step's arguments.
  std::int64_t held_bytes_ = 0;
  int expected_ = 0;
  bool has_compiled_ = false;
  bool lends_ = true;
  std::shared_ptr<void> workspace_;
  std::size_t workspace_bytes_ = 0;
};

}  // namespace plait::training
