#pragma once

#include <memory>

#include "runtime/gpu.hpp"
#include "runtime/undo_log.hpp"

namespace plait::runtime {

/// A journal in a GPU's memory. The host cannot tell which kernels have run before a failure, so a
/// copy of the call's status follows the journal: if that is 0, the journal is whole.
class GpuJournal {
 public:
  GpuJournal(Gpu& gpu, GpuAddress table, JournalLayout layout);

  [[nodiscard]] GpuAddress address() const { return memory_->address(); }
  /// Where that copy goes, once the kernel that fills the journal is in the queue.
  [[nodiscard]] GpuAddress status() const;
  void restore() const;

 private:
  Gpu* gpu_;
  GpuAddress table_;
  JournalLayout layout_;
  std::shared_ptr<GpuMemory> memory_;
};

}  // namespace plait::runtime
