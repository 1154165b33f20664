#pragma once

#include <list>
#include <optional>
#include <vector>

#include "backend/cuda/device.hpp"

namespace plait::backend::cuda {

/// Commands that come a second time are captured as a graph, which one launch then replays. Their
/// words hold every address and extent, so equal commands do equal work.
class CudaModule : public runtime::GpuModule {
 public:
  CudaModule(CudaGpu& gpu, const runtime::GpuCode& code, bool tf32);
  ~CudaModule() override;

  void submit(const runtime::GpuCommands& commands) override;

 private:
  using Owned = std::unique_ptr<void, int (*)(Handle)>;

  struct Seen {
    runtime::GpuCommands commands;
    /// Null if the capture has failed: the commands are then launched one by one.
    Owned graph = {nullptr, nullptr};
    /// The GPU's, at the capture. A graph must not outlive its memory, even if the address does.
    std::optional<std::int64_t> deallocations = std::nullopt;
  };

  void launch_each(const runtime::GpuCommands& commands);
  void launch_kernel(const runtime::GpuCommand& command);
  Owned capture(const runtime::GpuCommands& commands);

  CudaGpu& gpu_;
  bool tf32_;
  std::vector<runtime::GpuKernel> kernels_;
  Owned module_ = {nullptr, nullptr};
  std::vector<Handle> functions_;
  /// The latest first.
  std::list<Seen> seen_;
};

}  // namespace plait::backend::cuda
