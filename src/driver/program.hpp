#pragma once

#include <plait/executable.hpp>

#include <vector>

#include "backend/llvm/backend.hpp"
#include "runtime/call.hpp"
#include "schedule/schedule.hpp"

namespace plait::driver {

/// Loaded code, and the calling of it with arrays.
class Program {
 public:
  /// `code` is that of `schedule`, which is that of `f`.
  Program(const ir::Function& f, schedule::Schedule schedule, const backend::ObjectCode& code);

  /// 0 `threads` means one for each core. Fills `profile`, if it is given.
  std::vector<Array> run(const std::vector<Array>& arguments, int threads,
                         Profile* profile = nullptr) const;

 private:
  [[nodiscard]] Profile describe(const runtime::CallResult& call, const sym::Values& values) const;

  std::vector<ir::Value> parameters_;
  std::vector<sym::Symbol> parameter_symbols_;
  std::vector<ir::Type> result_types_;
  schedule::Schedule schedule_;  // Less its loops.
  backend::LoadedCode code_;
  runtime::Caller caller_;
  int cores_;
};

}  // namespace plait::driver
