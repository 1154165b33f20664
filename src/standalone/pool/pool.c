/* The pool of a standalone library. No build compiles this file, and neither does an export, since
   that would need a C compiler for each target. `make pool` translates it into the .ll files beside
   it, which `plait compile` turns into a member of the archive. */

#include "standalone/pool/pool.h"

#include <stdlib.h>

#include "platform/threads.h"
#include "runtime/crew.h"

/* What a pool's `state` points to. */
typedef struct own_pool {
  plait_crew_ crew;
  plait_pool pool;
  /* Where the workers are: the child of a fork has none, and their locks may be held for good. */
  int process;
} own_pool;

static void share(const plait_pool* pool, int threads, int64_t count, plait_task task,
                  void* context) {
  own_pool* own = pool->state;
  plait_enter_(&own->crew);
  plait_launch_(&own->crew, own->process == plait_process_id_() ? threads : 1, count, 1, task,
                context);
  plait_leave_(&own->crew);
}

static void destroy(own_pool* own) {
  if (own->process == plait_process_id_()) plait_dismiss_(&own->crew);
  free(own->crew.workers);
  free(own);
}

/* These two are weak, so that even the whole archives of several models link into one program. */

__attribute__((weak)) plait_pool* plait_pool_create(int threads) {
  own_pool* own = threads > 0 ? calloc(1, sizeof(own_pool)) : NULL;
  if (own == NULL) return NULL;
  plait_crew_* crew = &own->crew;
  crew->cores = plait_allowed_cores_(0, threads);
  crew->serve = plait_serve_;
  own->process = plait_process_id_();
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
