#include "driver/weights/packing_queue.hpp"

#include <utility>

#include "driver/debug.hpp"

namespace plait::driver {

std::shared_ptr<const Packed> PackingQueue::add(std::shared_ptr<const Program> program,
                                                std::shared_ptr<const Packer> packer,
                                                std::vector<Array> weights, int threads) {
  jobs_.push_back({std::move(program), std::move(packer), std::move(weights), threads,
                   std::make_shared<Packed>()});
  return jobs_.back().packed;
}

std::vector<PackedOriginal> PackingQueue::originals() const {
  std::vector<PackedOriginal> originals;
  for (const Job& job : jobs_) {
    if (job.program->is_for_gpu()) continue;
    for (const optimize::Unpacking& unpacking : job.packer->unpackings()) {
      originals.push_back({memory_of(job.weights.at(unpacking.weight)), job.packed, unpacking});
    }
  }
  return originals;
}

void PackingQueue::pack_all() {
  for (Job& job : std::exchange(jobs_, {})) {
    Stopwatch stopwatch;
    *job.packed = job.program->on_device(job.packer->pack(std::move(job.weights), job.threads));
    stopwatch.lap("pack weights");
  }
}

}  // namespace plait::driver
