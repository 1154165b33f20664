#pragma once

// Where the results of one call go: into the caller's memory, and for a cache into its argument's.

#include <plait/executable.hpp>

#include <span>
#include <vector>

#include "runtime/call_memory.hpp"
#include "schedule/schedule.hpp"

namespace plait::driver {

class GivenMemory {
 public:
  /// Throws `Error` unless the memory in `options` can serve a call with these arguments and this
  /// many results. Whether there is enough of it turns out during the call.
  GivenMemory(const RunOptions& options, const std::vector<Array>& arguments, std::size_t results,
              std::span<const schedule::Cache> caches = {}, bool is_on_host = true);

  /// The outputs that kernels write to directly. `deliver` copies the others.
  [[nodiscard]] std::span<const std::span<std::byte>> direct() const { return direct_; }
  /// The arguments' memory that results may take. Empty on a GPU.
  [[nodiscard]] std::span<const runtime::Offer> offers() const { return offers_; }

  /// Has the caller check `results`, and then puts each in its room, if it is not there yet. If it
  /// throws, it has written nothing.
  void deliver(std::vector<Array>& results) const;

 private:
  void offer(const schedule::Cache& cache, const Array& argument, std::size_t most_bytes);

  const RunOptions& options_;
  std::vector<std::span<std::byte>> direct_;
  std::vector<runtime::Offer> offers_;
};

}  // namespace plait::driver
