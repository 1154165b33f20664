#pragma once

#include <cstdint>

namespace plait::runtime {

/// The cores that this process may run on.
int available_cores();

using TaskFunction = void (*)(void* context, std::int64_t task, int worker);

/// Runs each task below `tasks` once, on the caller and up to `threads - 1` workers of the
/// process's pool, and waits. `worker` is below `threads`; the caller is 0. Each worker starts on
/// its own contiguous share of the tasks, in rising order, and then takes from the far end of the
/// others'. While the pool serves another caller, this one runs all its tasks itself. `run` must
/// not throw.
void parallel_for(std::int64_t tasks, int threads, TaskFunction run, void* context);

template <class Body>
void parallel_for(std::int64_t tasks, int threads, Body body) {
  const TaskFunction run = [](void* context, std::int64_t task, int worker) {
    (*static_cast<Body*>(context))(task, worker);
  };
  parallel_for(tasks, threads, run, &body);
}

}  // namespace plait::runtime
