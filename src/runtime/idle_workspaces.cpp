#include "runtime/idle_workspaces.hpp"

#include <utility>

namespace plait::runtime {
namespace {

/// A call that uses less than one part in so many does not need a workspace of that size.
constexpr std::size_t least_share = 4;
/// So many such calls in a row end a workspace. Fewer would make calls of mixed sizes fault their
/// memory in again and again.
constexpr int most_wasteful_calls = 4;

/// Counts a call, and tells whether the workspace is still worth keeping.
bool survives_call(Workspace& workspace, std::size_t used_bytes) {
  std::size_t bytes = 0;
  for (const MemoryBlock& block : workspace.blocks) bytes += block.bytes;
  const bool is_wasteful = bytes > always_kept_bytes && used_bytes < bytes / least_share;
  workspace.wasteful_calls = is_wasteful ? workspace.wasteful_calls + 1 : 0;
  return workspace.wasteful_calls < most_wasteful_calls;
}

}  // namespace

Workspace IdleWorkspaces::take() {
  const std::scoped_lock lock(mutex_);
  if (idle_.empty()) return {};
  Workspace last = std::move(idle_.back());
  idle_.pop_back();
  return last;
}

void IdleWorkspaces::put_back(Workspace workspace, std::size_t used_bytes) {
  const std::scoped_lock lock(mutex_);
  // Those that concurrent calls have left behind were of no use to this one.
  for (auto other = idle_.begin(); other != idle_.end();) {
    other = survives_call(*other, 0) ? other + 1 : idle_.erase(other);
  }
  if (survives_call(workspace, used_bytes)) idle_.push_back(std::move(workspace));
}

}  // namespace plait::runtime
