#pragma once

#include <cstdint>
#include <vector>

#include "schedule/schedule.hpp"

namespace plait::schedule {

/// How a carried value gets from one step of a loop to the next.
enum class Carry : std::uint8_t {
  /// Its extents stay, so the body writes over it.
  in_place,
  /// The body reads one of two buffers and writes the other. An update leaves it where it is, in
  /// the steps in which it does not grow.
  alternating,
  /// It grows at its end, so the body gives only the new elements.
  appended,
};

/// The body of a While or a Scan, as the host runs it.
struct LoopBody {
  ir::Function function;
  std::vector<Carry> carries;

  [[nodiscard]] std::vector<InPlace> in_place() const;
};

LoopBody loop_body_of(const ir::NodePtr& loop);

}  // namespace plait::schedule
