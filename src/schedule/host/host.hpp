#pragma once

#include <optional>
#include <vector>

#include "schedule/emit/updates.hpp"
#include "schedule/plan/loop_body.hpp"

namespace plait::schedule {

struct HostStep;

/// A function or a region, as the host sees it.
struct Block {
  /// That of its plan.
  ir::Function function;
  std::vector<Cache> caches;
  std::vector<HostStep> steps;
  /// Its workspace is laid out once for the largest extents, and so more tightly.
  bool has_fixed_layout = false;
};

/// What gets the table of an update into the result's memory, or finds it there.
struct TableSetup {
  struct Launch {
    KernelLaunch kernel;
    int site = 0;
  };

  /// The value whose memory the result has.
  Value home;
  /// The parameter that may turn out to have that memory too.
  std::optional<Value> cache;
  /// Runs unless it has.
  std::optional<Launch> copy;
  /// Runs if it has, and fills `journal`.
  std::optional<Launch> save;
  std::optional<JournalOf> journal;
};

/// Launches, or a node that the host runs itself; neither, if there are no elements to compute.
struct HostStep {
  int site = 0;
  /// The values whose memory it uses, and those that it needs memory for. A step that is taken
  /// again gives its outputs new memory, which is what later steps use.
  std::vector<Value> inputs;
  std::vector<Value> outputs;
  /// `outputs`, and those of `inputs` that it fills in or changes.
  std::vector<Value> written;
  /// They share the scratch of the first.
  std::vector<KernelLaunch> launches;
  /// For an update. It comes before `launches`.
  std::optional<TableSetup> table;

  /// A branch, a loop or a custom op. `inputs` has the memory of each operand.
  ir::NodePtr node;
  std::vector<Block> blocks;
  std::vector<Carry> carries;
};

/// Writes the routine that checks extents, lays out memory and takes the steps, into `schedule`.
void write_host(const Block& block, Library& library, Schedule& schedule);

}  // namespace plait::schedule
