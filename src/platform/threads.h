/* What a thread pool needs of the system. It is C, and all inline, because each standalone library
   has it too, and may need only libc. So it is the one header here that includes the system's, and
   C that includes it must be compiled with _GNU_SOURCE. After any change, run `make pool`. */

#ifndef PLAIT_THREADS_DEFINED
#define PLAIT_THREADS_DEFINED

#include <pthread.h>
#include <sched.h>
#include <stddef.h>
#include <unistd.h>

typedef pthread_t plait_thread_;

/* False if the system refuses. */
static inline int plait_start_thread_(plait_thread_* thread, void* (*run)(void*), void* argument) {
  return pthread_create(thread, NULL, run, argument) == 0;
}

static inline void plait_join_thread_(plait_thread_ thread) { pthread_join(thread, NULL); }

/* Lets another thread have this core, if one is waiting for it. */
static inline void plait_yield_(void) { sched_yield(); }

/* A lock, and a condition on which threads sleep. */
typedef struct plait_monitor_ {
  pthread_mutex_t mutex;
  pthread_cond_t condition;
} plait_monitor_;

static inline void plait_init_monitor_(plait_monitor_* monitor) {
  pthread_mutex_init(&monitor->mutex, NULL);
  pthread_cond_init(&monitor->condition, NULL);
}

static inline void plait_destroy_monitor_(plait_monitor_* monitor) {
  pthread_cond_destroy(&monitor->condition);
  pthread_mutex_destroy(&monitor->mutex);
}

static inline void plait_lock_(plait_monitor_* monitor) { pthread_mutex_lock(&monitor->mutex); }

static inline void plait_unlock_(plait_monitor_* monitor) { pthread_mutex_unlock(&monitor->mutex); }

/* Gives up the lock while it sleeps. It may wake for no reason. */
static inline void plait_sleep_(plait_monitor_* monitor) {
  pthread_cond_wait(&monitor->condition, &monitor->mutex);
}

static inline void plait_wake_all_(plait_monitor_* monitor) {
  pthread_cond_broadcast(&monitor->condition);
}

/* The child of a fork has another. */
static inline int plait_process_id_(void) { return getpid(); }

/* The cores that the calling thread may run on, or the main thread. */
static inline int plait_allowed_cores_(int of_main_thread, int if_unknown) {
  cpu_set_t allowed;
  if (sched_getaffinity(of_main_thread ? getpid() : 0, sizeof(allowed), &allowed) != 0) {
    return if_unknown;
  }
  return CPU_COUNT(&allowed);
}

#endif
