#pragma once

#include <memory>
#include <vector>

#include "runtime/call.hpp"
#include "runtime/gpu.hpp"

namespace plait::runtime {

/// Calls one program whose kernels run on a GPU. The calls of all threads take turns on it.
class GpuCaller {
 public:
  GpuCaller(Entry entry, Gpu& gpu, const GpuCode& code, bool tf32);
  GpuCaller(const GpuCaller&) = delete;
  GpuCaller& operator=(const GpuCaller&) = delete;
  ~GpuCaller();

  /// `buffers` are the GPU's addresses. When it returns, the GPU has done the work.
  CallResult call(void* const* buffers, const std::int64_t* integers,
                  const CallOptions& options) const;

 private:
  class Work;

  Entry entry_;
  Gpu& gpu_;
  std::vector<GpuKernel> kernels_;
  bool can_fail_;
  std::unique_ptr<GpuModule> module_;
  /// A `FailureReport`, which is zeros between calls. Once a kernel has set it, the later ones
  /// store nothing.
  std::shared_ptr<GpuMemory> status_;
};

}  // namespace plait::runtime
