#include "runtime/gpu_journal.hpp"

#include "base/memory.hpp"
#include "runtime/abi.hpp"

namespace plait::runtime {

GpuJournal::GpuJournal(Gpu& gpu, GpuAddress table, JournalLayout layout)
    : gpu_(&gpu),
      table_(table),
      layout_(layout),
      memory_(gpu.allocate(aligned_size(layout.bytes()) + sizeof(FailureReport))) {}

GpuAddress GpuJournal::status() const {
  return address() + static_cast<GpuAddress>(aligned_size(layout_.bytes()));
}

void GpuJournal::restore() const {
  FailureReport failure;
  gpu_->read(&failure, status(), sizeof(failure));
  if (failure.status != 0) return;
  const std::shared_ptr<void> journal = allocate_bytes(layout_.bytes());
  gpu_->read(journal.get(), address(), layout_.bytes());
  // One transfer each way, however many runs there are.
  const std::size_t reach = layout_.reach(journal.get());
  const std::shared_ptr<void> contents = allocate_bytes(reach);
  gpu_->read(contents.get(), table_, reach);
  layout_.restore(contents.get(), journal.get());
  gpu_->write(table_, contents.get(), reach);
}

}  // namespace plait::runtime
