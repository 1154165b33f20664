#ifndef PLAIT_POOL_DEFINED
#define PLAIT_POOL_DEFINED

#include <pthread.h>
#include <sched.h>
#include <stdint.h>
#include <stdlib.h>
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

/* Starts `threads - 1` workers: the caller is the last. They sleep when idle. While they serve one
   call, others run on their own threads alone, as do all in the child of a fork. Gives null if the
   system refuses. */
static inline plait_pool* plait_pool_create(int threads);
static inline void plait_pool_destroy(plait_pool* pool);

/* The rest is private. */

enum { PLAIT_IDLE_, PLAIT_INVITED_, PLAIT_WORKING_, PLAIT_LEAVING_ };

/* A waiting worker yields this often before it sleeps: about half a millisecond. */
enum { PLAIT_PATIENCE_ = 1024 };

typedef struct plait_worker_ {
  struct plait_crew_* crew;
  pthread_t thread;
  int state;
  /* Its share of the indices, from which the others take when theirs are done. */
  int64_t next, end;
  char apart[128];
} plait_worker_;

typedef struct plait_crew_ {
  plait_pool pool;
  plait_worker_* workers;
  pthread_mutex_t mutex;
  pthread_cond_t bell;
  /* Where the workers are: the child of a fork has none, and its locks may be held for good. */
  long process;
  int is_busy, sleepers, threads;
  plait_task task;
  void* context;
} plait_crew_;

static inline int plait_load_(const int* word) { return __atomic_load_n(word, __ATOMIC_SEQ_CST); }

static inline int plait_change_(int* word, int from, int to) {
  return __atomic_compare_exchange_n(word, &from, to, 0, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
}

static inline void plait_work_(plait_crew_* crew, int number) {
  for (int distance = 0; distance < crew->threads; ++distance) {
    plait_worker_* owner = &crew->workers[(number + distance) % crew->threads];
    int64_t index;
    while ((index = __atomic_fetch_add(&owner->next, 1, __ATOMIC_RELAXED)) < owner->end) {
      crew->task(crew->context, index, number);
    }
  }
}

static inline void plait_wait_(plait_worker_* self) {
  plait_crew_* crew = self->crew;
  for (int look = 0; look < PLAIT_PATIENCE_; ++look) {
    if (plait_load_(&self->state) != PLAIT_IDLE_) return;
    sched_yield();
  }
  pthread_mutex_lock(&crew->mutex);
  __atomic_fetch_add(&crew->sleepers, 1, __ATOMIC_SEQ_CST);
  if (plait_load_(&self->state) == PLAIT_IDLE_) pthread_cond_wait(&crew->bell, &crew->mutex);
  __atomic_fetch_sub(&crew->sleepers, 1, __ATOMIC_SEQ_CST);
  pthread_mutex_unlock(&crew->mutex);
}

static inline void* plait_serve_(void* argument) {
  plait_worker_* self = (plait_worker_*)argument;
  while (plait_load_(&self->state) != PLAIT_LEAVING_) {
    plait_wait_(self);
    if (!plait_change_(&self->state, PLAIT_INVITED_, PLAIT_WORKING_)) continue;
    plait_work_(self->crew, (int)(self - self->crew->workers));
    plait_change_(&self->state, PLAIT_WORKING_, PLAIT_IDLE_);
  }
  return NULL;
}

static inline void plait_signal_(plait_crew_* crew, int threads, int state) {
  for (int i = 1; i < threads; ++i) plait_change_(&crew->workers[i].state, PLAIT_IDLE_, state);
  if (plait_load_(&crew->sleepers) == 0) return;
  pthread_mutex_lock(&crew->mutex);
  pthread_cond_broadcast(&crew->bell);
  pthread_mutex_unlock(&crew->mutex);
}

static inline void plait_share_(const plait_pool* pool, int threads, int64_t count, plait_task task,
                                void* context) {
  plait_crew_* crew = (plait_crew_*)pool->state;
  if (crew->process != getpid() || !plait_change_(&crew->is_busy, 0, 1)) {
    for (int64_t index = 0; index < count; ++index) task(context, index, 0);
    return;
  }
  crew->threads = threads;
  crew->task = task;
  crew->context = context;
  for (int i = 0; i < threads; ++i) {
    crew->workers[i].next = count * i / threads;
    crew->workers[i].end = count * (i + 1) / threads;
  }
  plait_signal_(crew, threads, PLAIT_INVITED_);
  plait_work_(crew, 0);
  /* An invitation that was not accepted in time is taken back. */
  for (int i = 1; i < threads; ++i) {
    plait_change_(&crew->workers[i].state, PLAIT_INVITED_, PLAIT_IDLE_);
    while (plait_load_(&crew->workers[i].state) != PLAIT_IDLE_) sched_yield();
  }
  plait_change_(&crew->is_busy, 1, 0);
}

static inline plait_pool* plait_pool_create(int threads) {
  plait_crew_* crew = threads > 0 ? (plait_crew_*)calloc(1, sizeof(plait_crew_)) : NULL;
  if (crew == NULL) return NULL;
  crew->pool.run = plait_share_;
  crew->pool.state = crew;
  crew->process = getpid();
  pthread_mutex_init(&crew->mutex, NULL);
  pthread_cond_init(&crew->bell, NULL);
  crew->workers = (plait_worker_*)calloc((size_t)threads, sizeof(plait_worker_));
  for (int i = 0; crew->workers != NULL && i < threads; ++i) {
    plait_worker_* worker = &crew->workers[i];
    worker->crew = crew;
    if (i > 0 && pthread_create(&worker->thread, NULL, plait_serve_, worker) != 0) break;
    crew->pool.threads = i + 1;
  }
  if (crew->pool.threads == threads) return &crew->pool;
  plait_pool_destroy(&crew->pool);
  return NULL;
}

static inline void plait_pool_destroy(plait_pool* pool) {
  plait_crew_* crew = pool != NULL ? (plait_crew_*)pool->state : NULL;
  if (crew == NULL) return;
  if (crew->process == getpid()) {
    plait_signal_(crew, pool->threads, PLAIT_LEAVING_);
    for (int i = 1; i < pool->threads; ++i) pthread_join(crew->workers[i].thread, NULL);
    pthread_cond_destroy(&crew->bell);
    pthread_mutex_destroy(&crew->mutex);
  }
  free(crew->workers);
  free(crew);
}

#endif
