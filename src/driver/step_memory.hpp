#pragma once

// Compiling a training step, whose memory matters as much as its time. Its weights are frozen ones,
// which the model goes on holding: so kernels read them where they lie.

#include <plait/error.hpp>

#include <cstdint>
#include <optional>

#include "optimize/weights/split_stages.hpp"
#include "schedule/schedule.hpp"

namespace plait::driver {

struct StepMemory {
  /// The most bytes for the workspace and the packed weights. Absent if there is no limit.
  std::optional<std::int64_t> room = std::nullopt;
  /// It recomputes further to leave this much of the room, if it can.
  std::int64_t spare = 0;
  /// Each has scratch memory. Only a limit depends on it.
  int threads = 1;
  /// The position of a result that needs all the forward pass, and none of the backward one.
  int loss = 0;
  optimize::Packing packing = optimize::Packing::unless_often_used;
};

/// No schedule fits the room.
class TooLittleRoom : public Error {
 public:
  TooLittleRoom(std::int64_t needed, std::int64_t packed)
      : Error("the step needs more memory than it may take"), bytes(needed), packed_bytes(packed) {}

  /// The least that would do, and the part of it that is weights packed ahead.
  std::int64_t bytes;
  std::int64_t packed_bytes;
};

/// That of `stages.run`. Throws `TooLittleRoom`.
schedule::Schedule schedule_step(const optimize::Stages& stages, const schedule::Options& options,
                                 const StepMemory& memory);

}  // namespace plait::driver
