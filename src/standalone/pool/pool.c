/* The pool of a standalone library. No build compiles this file, and neither does an export, since
   that would need a C compiler for each target. `make pool` translates it into the .ll files beside
   it, which `plait compile` turns into a member of the archive. */

#define _GNU_SOURCE

#include "standalone/pool/pool.h"

#include <sched.h>
#include <stdlib.h>
#include <unistd.h>

#include "runtime/crew.h"

/* What a pool's `state` points to. */
typedef struct own_pool {
  plait_crew_ crew;
  plait_pool pool;
  /* Where the workers are: the child of a fork has none, and their locks may be held for good. */
  pid_t process;
} own_pool;

static int count_cores(int if_unknown) {
  cpu_set_t allowed;
  return sched_getaffinity(0, sizeof(allowed), &allowed) == 0 ? CPU_COUNT(&allowed) : if_unknown;
}

static void share(const plait_pool* pool, int threads, int64_t count, plait_task task,
                  void* context) {
  own_pool* own = pool->state;
  plait_enter_(&own->crew);
  plait_launch_(&own->crew, own->process == getpid() ? threads : 1, count, 1, task, context);
  plait_leave_(&own->crew);
}

static void destroy(own_pool* own) {
  if (own->process == getpid()) plait_dismiss_(&own->crew);
  free(own->crew.workers);
  free(own);
}

/* These two are weak, so that even the whole archives of several models link into one program. */

__attribute__((weak)) plait_pool* plait_pool_create(int threads) {
  own_pool* own = threads > 0 ? calloc(1, sizeof(own_pool)) : NULL;
  if (own == NULL) return NULL;
  plait_crew_* crew = &own->crew;
  crew->cores = count_cores(threads);
  crew->serve = plait_serve_;
  own->process = getpid();
  own->pool.run = share;
  own->pool.threads = threads < crew->cores ? threads : crew->cores;
  own->pool.state = own;
  crew->workers = calloc((size_t)own->pool.threads, sizeof(plait_worker_));
  crew->capacity = crew->workers != NULL ? own->pool.threads - 1 : 0;
  int has_all = crew->workers != NULL;
  for (int i = 0; has_all && i < crew->capacity; ++i) {
    plait_start_(crew, &crew->workers[i]);
    has_all = plait_state_(&crew->workers[i]) != PLAIT_DISMISSED_;
  }
  if (has_all) return &own->pool;
  destroy(own);
  return NULL;
}

__attribute__((weak)) void plait_pool_destroy(plait_pool* pool) {
  if (pool != NULL && pool->state != NULL) destroy(pool->state);
}
