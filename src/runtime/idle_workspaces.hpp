#pragma once

#include <cstddef>
#include <mutex>
#include <vector>

#include "runtime/call_memory.hpp"

namespace plait::runtime {

/// The workspaces of one program between its calls. A large one goes back to the system once the
/// calls have stopped needing most of it, so one large call does not hold its memory for ever.
class IdleWorkspaces {
 public:
  /// The one that was used last, or else an empty one.
  Workspace take();
  /// The call that took `workspace` has ended, and has used that many bytes of it.
  void put_back(Workspace workspace, std::size_t used_bytes);

 private:
  std::mutex mutex_;
  std::vector<Workspace> idle_;
};

}  // namespace plait::runtime
