#pragma once

#include <vector>

#include "schedule/kernel_writer.hpp"

namespace plait::schedule {

/// A kernel, as the host sees it.
struct Step {
  /// The values that it needs memory for.
  std::vector<Value> outputs;
  /// Absent if it has no elements to compute.
  std::optional<KernelLaunch> launch;
};

/// Writes the routine that checks extents, lays out memory and launches `steps` in order, into
/// `schedule`. A step's position is its site.
void write_host(const ir::Function& function, const std::vector<Step>& steps, Library& library,
                Schedule& schedule);

}  // namespace plait::schedule
