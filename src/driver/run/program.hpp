#pragma once

#include <plait/executable.hpp>

#include <functional>
#include <memory>
#include <vector>

#include "backend/llvm/backend.hpp"
#include "driver/run/gpu_program.hpp"
#include "runtime/call.hpp"
#include "schedule/schedule.hpp"

namespace plait::driver {

/// What `prepare` makes of the weights.
using Packed = std::vector<Array>;

/// One stage of a function, as object code.
struct Compiled {
  /// Less the packed weights, which follow them.
  std::vector<ir::Value> parameters;
  std::vector<ir::Type> result_types;
  /// Less its loops.
  schedule::Schedule schedule;
  backend::ObjectCode code;
  GpuCompiled gpu = {};
};

/// Loaded code, and the calling of it with arrays.
class Program {
 public:
  explicit Program(Compiled compiled);

  [[nodiscard]] bool is_for_gpu() const { return gpu_ != nullptr; }
  /// `packed`, where `run` needs it.
  [[nodiscard]] Packed on_device(Packed packed) const;

  /// 0 `threads` means one for each core. Fills `profile`, if it is given. A GPU keeps its
  /// results until they are read; see base/mirror.hpp. `before_launch` is as in
  /// `runtime::CallOptions`.
  std::vector<Array> run(const Packed& packed, const std::vector<Array>& arguments, int threads,
                         const RunOptions& options = {}, Profile* profile = nullptr,
                         const std::function<void(int site)>& before_launch = nullptr) const;
  [[nodiscard]] Needs needs(const std::vector<Array>& arguments, int threads) const;

 private:
  /// Throws the call's failure, if it has one.
  [[nodiscard]] std::vector<Array> results_of(const runtime::CallResult& call,
                                              const std::vector<Array>& arguments,
                                              const sym::Values& values,
                                              const runtime::MemoryTerms& memory) const;
  [[nodiscard]] int usable(int threads) const;
  runtime::CallResult call_on_cpu(const Packed& packed, const std::vector<Array>& arguments,
                                  const std::int64_t* integers, std::int64_t* bound,
                                  const runtime::CallOptions& options) const;
  [[nodiscard]] Profile describe(const runtime::CallResult& call, const sym::Values& values) const;

  std::vector<ir::Value> parameters_;
  std::vector<sym::Symbol> parameter_symbols_;
  std::vector<ir::Type> result_types_;
  schedule::Schedule schedule_;
  backend::LoadedCode code_;
  runtime::Caller caller_;
  /// Null for the CPU.
  std::unique_ptr<const GpuProgram> gpu_;
  int cores_;
  int most_threads_;
};

}  // namespace plait::driver
