#pragma once

#include <plait/executable.hpp>

#include <memory>
#include <string>
#include <vector>

#include "driver/run/runner.hpp"

namespace plait::tensor {

/// A function, ready to run on the device that was chosen when it was made. Each one counts as a
/// compilation.
class Program {
 public:
  Program(const ir::Function& f, const CompileOptions& options,
          std::vector<driver::InPlace> in_place = {});

  [[nodiscard]] std::vector<Array> run(const std::vector<Array>& arguments) const;

 private:
  friend class Preparer;
  Program(driver::RunnerPtr runner, bool may_stop)
      : runner_(std::move(runner)), may_stop_(may_stop) {}

  driver::RunnerPtr runner_;
  bool may_stop_;
};

/// A function whose arguments at the positions `weights` are packed ahead. Each one counts as a
/// compilation.
class Preparer {
 public:
  Preparer(const ir::Function& f, const CompileOptions& options, std::vector<int> weights,
           std::vector<driver::InPlace> in_place);

  /// A program for the calls that have the weights that `arguments` have. It keeps none of them.
  [[nodiscard]] Program prepare(const std::vector<Array>& arguments) const;

 private:
  driver::Preparer prepare_;
  bool may_stop_;
};

/// Differs between options that need different programs.
std::string key_of(const CompileOptions& options);

/// The program for `f` under the present options. A recent function of the same structure shares
/// it.
std::shared_ptr<const Program> cached_program(const ir::Function& f);

}  // namespace plait::tensor
