#include "driver/step_memory.hpp"

#include "driver/debug.hpp"
#include "schedule/recompute/within.hpp"
#include "transform/recompute/repeat_elementwise.hpp"

namespace plait::driver {
namespace {

/// Less is not worth compiling a second time.
constexpr std::int64_t least_packed_to_try_again = 1 << 20;

}  // namespace

schedule::Schedule schedule_step(const optimize::Stages& stages, const schedule::Options& options,
                                 const StepMemory& memory) {
  std::int64_t packed = 0;
  for (const ir::Value& x : stages.prepare.results()) {
    packed += static_cast<std::int64_t>(optimize::stored_bytes(x));
  }
  schedule::Budget budget = {.threads = memory.threads};
  if (memory.room) budget.bytes = *memory.room - memory.spare - packed;

  const ir::Function run =
      transform::repeat_elementwise(stages.run, stages.run.results().at(memory.loss));
  schedule::Schedule found = schedule::schedule_within(run, options, budget);
  const std::int64_t workspace = schedule::largest_workspace(found.footprint, memory.threads);
  debug(Debug::timings, [&] {
    return fmt::format("the step takes {:.1f} MiB of workspace, and {:.1f} MiB of packed weights\n",
                       static_cast<double>(workspace) / (1 << 20),
                       static_cast<double>(packed) / (1 << 20));
  });
  // Packing in the call may be what it takes to leave the spare room.
  const bool can_pack_later =
      memory.packing != optimize::Packing::in_each_call && packed >= least_packed_to_try_again;
  if (memory.room && packed + workspace > *memory.room - (can_pack_later ? memory.spare : 0)) {
    throw TooLittleRoom(packed + workspace, can_pack_later ? packed : 0);
  }
  return found;
}

}  // namespace plait::driver
