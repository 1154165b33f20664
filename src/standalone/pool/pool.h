#ifndef PLAIT_POOL_DEFINED
#define PLAIT_POOL_DEFINED

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Besides these, a model's run has codes above 0 of its own. */
#define PLAIT_ERROR_POINTER (-1)
#define PLAIT_ERROR_CPU (-2)

typedef void (*plait_task)(void* context, int64_t index, int worker);

/* Threads for a model's run. Fill one in to use your own, or call plait_pool_create. */
typedef struct plait_pool {
  /* Calls `task` once for each index below `count`, in any order, and waits for all. `worker` is
     below `threads`, and differs between tasks that run at the same time. */
  void (*run)(const struct plait_pool* pool, int threads, int64_t count, plait_task task,
              void* context);
  /* The most that `run` can be asked for. */
  int threads;
  void* state;
} plait_pool;

/* Starts `threads - 1` workers, or fewer if there are fewer cores: the caller is the last. They
   sleep when idle, and calls that run at the same time share them. In the child of a fork, each
   call runs on its own thread alone. Gives null if the system refuses.

   Every model's library has these two functions, as weak symbols. A program gets one copy. */
plait_pool* plait_pool_create(int threads);
void plait_pool_destroy(plait_pool* pool);

#ifdef __cplusplus
}
#endif

#endif
