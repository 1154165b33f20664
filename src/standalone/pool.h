#ifndef PLAIT_POOL_DEFINED
#define PLAIT_POOL_DEFINED

#include <stdint.h>
#include <unistd.h>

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
   call runs on its own thread alone. Gives null if the system refuses. */
static inline plait_pool* plait_pool_create(int threads);
static inline void plait_pool_destroy(plait_pool* pool);

/* The rest is private. */

#include "runtime/crew.h"

typedef struct plait_own_pool_ {
  plait_pool pool;
  /* Where the workers are: the child of a fork has none, and their locks may be held for good. */
  long process;
  plait_crew_ crew;
} plait_own_pool_;

/* <sched.h> declares it only if the program has asked for GNU's extensions. */
extern int plait_affinity_(int process, size_t bytes, void* mask) __asm__("sched_getaffinity");

static inline int plait_count_cores_(int if_unknown) {
  uint64_t mask[16];
  if (plait_affinity_(0, sizeof(mask), mask) != 0) return if_unknown;
  int cores = 0;
  for (int i = 0; i < 16; ++i) cores += __builtin_popcountll(mask[i]);
  return cores;
}

static inline void plait_share_(const plait_pool* pool, int threads, int64_t count, plait_task task,
                                void* context) {
  plait_own_pool_* own = (plait_own_pool_*)pool->state;
  plait_enter_(&own->crew);
  plait_launch_(&own->crew, own->process == getpid() ? threads : 1, count, 1, task, context);
  plait_leave_(&own->crew);
}

static inline plait_pool* plait_pool_create(int threads) {
  plait_own_pool_* own = threads > 0 ? (plait_own_pool_*)calloc(1, sizeof(plait_own_pool_)) : NULL;
  if (own == NULL) return NULL;
  plait_crew_* crew = &own->crew;
  crew->cores = plait_count_cores_(threads);
  crew->serve = plait_serve_;
  own->process = getpid();
  own->pool.run = plait_share_;
  own->pool.threads = threads < crew->cores ? threads : crew->cores;
  own->pool.state = own;
  crew->workers = (plait_worker_*)calloc((size_t)own->pool.threads, sizeof(plait_worker_));
  crew->capacity = crew->workers != NULL ? own->pool.threads - 1 : 0;
  int has_all = crew->workers != NULL;
  for (int i = 0; has_all && i < crew->capacity; ++i) {
    plait_start_(crew, &crew->workers[i]);
    has_all = plait_state_(&crew->workers[i]) != PLAIT_DISMISSED_;
  }
  if (has_all) return &own->pool;
  plait_pool_destroy(&own->pool);
  return NULL;
}

static inline void plait_pool_destroy(plait_pool* pool) {
  plait_own_pool_* own = pool != NULL ? (plait_own_pool_*)pool->state : NULL;
  if (own == NULL) return;
  if (own->process == getpid()) plait_dismiss_(&own->crew);
  free(own->crew.workers);
  free(own);
}

#endif
