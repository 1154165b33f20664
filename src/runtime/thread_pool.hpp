#pragma once

#include <cstdint>

namespace plait::runtime {

enum class Direction : std::uint8_t { forwards, backwards };

using TaskFunction = void (*)(void* context, std::int64_t task, int worker);

/// While it lives, this thread counts as a caller of the pool, and the workers leave it a core. A
/// call holds one through its serial kernels too. It does nothing if `threads` is 1.
class PoolCaller {
 public:
  explicit PoolCaller(int threads);
  ~PoolCaller();
  PoolCaller(const PoolCaller&) = delete;
  PoolCaller& operator=(const PoolCaller&) = delete;

 private:
  bool has_entered_;
};

/// Runs each task below `tasks` once, on the caller and up to `threads - 1` workers of the
/// process's pool, and waits. `worker` is below `threads`; the caller is 0. Each worker starts on
/// its own contiguous share of the tasks, in the given direction, and then takes from the far end
/// of the others'. Callers share the workers, and no more threads work than there are cores, so no
/// task may wait for another. `run` must not throw.
void parallel_for(std::int64_t tasks, int threads, TaskFunction run, void* context,
                  Direction direction = Direction::forwards);

template <class Body>
void parallel_for(std::int64_t tasks, int threads, Body body,
                  Direction direction = Direction::forwards) {
  const TaskFunction run = [](void* context, std::int64_t task, int worker) {
    (*static_cast<Body*>(context))(task, worker);
  };
  parallel_for(tasks, threads, run, &body, direction);
}

}  // namespace plait::runtime
