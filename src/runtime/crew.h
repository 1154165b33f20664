/* The workers of a thread pool, and how they share out the tasks of a launch. It is C, because each
   standalone library has it too, and may need only libc. After any change, run `make pool`.

   A launch has a seat for each thread that it can use, and each seat a contiguous share of the
   tasks. The caller takes seat 0. Whoever sits down invites workers to a few further seats, so 32
   threads start in two steps, and none is woken once its share is gone. An invitation that was not
   accepted in time is taken back: nobody waits for a worker that is asleep or has no core.

   No more threads work than there are cores. Callers take one each, and divide the rest. */

#ifndef PLAIT_CREW_DEFINED
#define PLAIT_CREW_DEFINED

#include <stdint.h>
#include <stdlib.h>

#include "platform/threads.h"

typedef void (*plait_task_)(void* context, int64_t index, int seat);

enum {
  /* Memory that different threads write lies this far apart: CPUs fetch cache lines in pairs. */
  PLAIT_APART_ = 128,
  /* The seats that one thread fills. Each costs it a cache miss, or a system call. */
  PLAIT_FAN_OUT_ = 6,
  /* A waiting thread keeps its core for so many looks, about 20 microseconds. */
  PLAIT_GREEDY_LOOKS_ = 768,
  /* It then yields between looks, for about half a millisecond in all, before it sleeps. That
     bridges a serial kernel, since waking takes tens of microseconds. */
  PLAIT_LOOKS_ = PLAIT_GREEDY_LOOKS_ + 2048
};

/* A worker's state is one of these, or the address of the seat to which it is invited. */
enum { PLAIT_ABSENT_, PLAIT_IDLE_, PLAIT_ASLEEP_, PLAIT_DISMISSED_ };
/* They are added to that address: it has sat down; and its host sleeps until it has left. */
enum { PLAIT_SEATED_ = 1, PLAIT_AWAITED_ = 2 };

typedef struct __attribute__((aligned(PLAIT_APART_))) plait_seat_ {
  plait_task_ task;
  void* context;
  /* The share. Its owner takes from `first` on, by `step`, and other threads from the far end. */
  int64_t first, count, unclaimed, stolen;
  int step;
  /* The seats of a launch are an array. */
  int number, seats;
} plait_seat_;

typedef struct plait_worker_ {
  char apart[PLAIT_APART_];
  uintptr_t state;
  struct plait_crew_* crew;
  plait_thread_ thread;
  plait_monitor_ bell;
} plait_worker_;

typedef struct plait_crew_ {
  /* Zeros, until each is first needed. */
  plait_worker_* workers;
  int capacity, cores;
  /* What a worker's thread runs: `plait_serve_`, or something around it. */
  void* (*serve)(void* worker);
  /* The callers beyond the first. Workers read this before each task, so it lies apart from the
     count of all callers, which each call changes. */
  int rivals;
  char apart[PLAIT_APART_];
  int callers;
} plait_crew_;

/* Waiting. */

static inline uintptr_t plait_state_(const plait_worker_* worker) {
  return __atomic_load_n(&worker->state, __ATOMIC_ACQUIRE);
}

static inline int plait_change_(plait_worker_* worker, uintptr_t from, uintptr_t to) {
  return __atomic_compare_exchange_n(&worker->state, &from, to, 0, __ATOMIC_ACQ_REL,
                                     __ATOMIC_ACQUIRE);
}

static inline void plait_ring_(plait_worker_* worker) {
  plait_lock_(&worker->bell);
  plait_unlock_(&worker->bell);
  plait_wake_all_(&worker->bell);
}

/* Returns once the worker's state is no longer `state`. After so many `looks` it makes that
   `asleep`, which tells whoever changes it next to ring. */
static inline void plait_wait_(plait_worker_* worker, uintptr_t state, uintptr_t asleep,
                               int looks) {
  for (int look = 0; look < looks; ++look) {
    if (plait_state_(worker) != state) return;
    if (look >= PLAIT_GREEDY_LOOKS_) plait_yield_();
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__) && defined(__clang__)
    /* Plait's LLVM, which compiles this for libraries, has no assembler for AArch64. */
    __builtin_arm_isb(15);
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#endif
  }
  if (!plait_change_(worker, state, asleep)) return;
  plait_lock_(&worker->bell);
  while (plait_state_(worker) == asleep) plait_sleep_(&worker->bell);
  plait_unlock_(&worker->bell);
}

/* Dividing the cores. */

/* The first `workers` workers have a core, and each caller may use `each` of them. */
typedef struct plait_room_ {
  int workers, each;
} plait_room_;

static inline plait_room_ plait_room_in_(const plait_crew_* crew) {
  /* It is below 0 for a moment if a caller leaves while another is halfway in. */
  const int rivals = __atomic_load_n(&crew->rivals, __ATOMIC_RELAXED);
  const int others = rivals > 0 ? rivals : 0;
  const int free_cores = __atomic_load_n(&crew->cores, __ATOMIC_RELAXED) - 1 - others;
  plait_room_ room;
  room.workers = free_cores < 0 ? 0 : free_cores < crew->capacity ? free_cores : crew->capacity;
  room.each = others == 0 ? room.workers : (room.workers + others) / (others + 1);
  return room;
}

/* False once more callers have come, and the worker must make way for them. */
static inline int plait_has_room_(const plait_worker_* worker, int seat) {
  const plait_room_ room = plait_room_in_(worker->crew);
  return worker - worker->crew->workers < room.workers && seat <= room.each;
}

static inline void plait_enter_(plait_crew_* crew) {
  if (__atomic_fetch_add(&crew->callers, 1, __ATOMIC_RELAXED) == 0) return;
  __atomic_fetch_add(&crew->rivals, 1, __ATOMIC_RELAXED);
}

static inline void plait_leave_(plait_crew_* crew) {
  if (__atomic_sub_fetch(&crew->callers, 1, __ATOMIC_RELAXED) == 0) return;
  __atomic_fetch_sub(&crew->rivals, 1, __ATOMIC_RELAXED);
}

/* Starting, ending and inviting workers. */

/* Does nothing if the worker has been started. If the system refuses, it is dismissed for good. */
static inline void plait_start_(plait_crew_* crew, plait_worker_* worker) {
  if (!plait_change_(worker, PLAIT_ABSENT_, PLAIT_DISMISSED_)) return;
  worker->crew = crew;
  plait_init_monitor_(&worker->bell);
  /* The new thread waits for the lock, and so never sees itself dismissed. */
  plait_lock_(&worker->bell);
  if (plait_start_thread_(&worker->thread, crew->serve, worker)) {
    plait_change_(worker, PLAIT_DISMISSED_, PLAIT_IDLE_);
  }
  plait_unlock_(&worker->bell);
}

/* Ends the workers' threads. No launch may be running. */
static inline void plait_dismiss_(plait_crew_* crew) {
  for (int i = 0; i < crew->capacity; ++i) {
    plait_worker_* worker = &crew->workers[i];
    const uintptr_t state =
        __atomic_exchange_n(&worker->state, (uintptr_t)PLAIT_DISMISSED_, __ATOMIC_ACQ_REL);
    if (state == PLAIT_ABSENT_) continue;
    plait_ring_(worker);
    if (state != PLAIT_DISMISSED_) plait_join_thread_(worker->thread);
    plait_destroy_monitor_(&worker->bell);
  }
}

/* Gives null if no worker is free. A caller that is alone gets the same one for a seat each time,
   and so finds the same share of its data in that core's cache. */
static inline plait_worker_* plait_invite_(plait_crew_* crew, plait_seat_* seat) {
  const plait_room_ room = plait_room_in_(crew);
  if (seat->number > room.each) return NULL;
  for (int i = seat->number - 1; i < room.workers; i += room.each) {
    plait_worker_* worker = &crew->workers[i];
    if (plait_change_(worker, PLAIT_IDLE_, (uintptr_t)seat)) return worker;
    if (plait_state_(worker) == PLAIT_ABSENT_) plait_start_(crew, worker);
    if (plait_change_(worker, PLAIT_IDLE_, (uintptr_t)seat)) return worker;
    if (plait_change_(worker, PLAIT_ASLEEP_, (uintptr_t)seat)) {
      plait_ring_(worker);
      return worker;
    }
  }
  return NULL;
}

/* Returns once the worker is done with the seat, or can no longer take it. */
static inline void plait_see_off_(plait_worker_* worker, const plait_seat_* seat) {
  const uintptr_t invited = (uintptr_t)seat;
  if (plait_state_(worker) == invited && plait_change_(worker, invited, PLAIT_IDLE_)) return;
  const uintptr_t seated = invited + PLAIT_SEATED_;
  plait_wait_(worker, seated, seated + PLAIT_AWAITED_, PLAIT_LOOKS_);
}

/* Running tasks. */

static inline int plait_has_tasks_(const plait_seat_* seat) {
  return __atomic_load_n(&seat->unclaimed, __ATOMIC_RELAXED) > 0;
}

/* Gives the right to one task of the share. */
static inline int plait_claim_(plait_seat_* seat) {
  return plait_has_tasks_(seat) && __atomic_fetch_sub(&seat->unclaimed, 1, __ATOMIC_RELAXED) > 0;
}

/* Takes tasks from the far ends of the other shares. The caller, whose `self` is null, leaves none.
   A worker strides further after each share that was done, or the looks of all threads together
   would grow with the square of their number. */
static inline void plait_steal_(plait_seat_* own, const plait_worker_* self) {
  for (int distance = 1, stride = 1; distance < own->seats; distance += stride) {
    plait_seat_* other = own - own->number + (own->number + distance) % own->seats;
    stride = self == NULL ? 1 : distance;
    while ((self == NULL || plait_has_room_(self, own->number)) && plait_claim_(other)) {
      const int64_t place = other->count - __atomic_add_fetch(&other->stolen, 1, __ATOMIC_RELAXED);
      own->task(own->context, other->first + place * other->step, own->number);
      stride = 1;
    }
  }
}

/* All that a thread does in a launch. A seat for which no worker was free, as they served another
   caller, is offered again after each task. */
static inline void plait_sit_(plait_crew_* crew, plait_seat_* own, const plait_worker_* self) {
  plait_worker_* guests[PLAIT_FAN_OUT_] = {NULL};
  plait_seat_* seats = own - own->number;
  const int first = own->number * PLAIT_FAN_OUT_ + 1;
  const int count = own->seats - first < PLAIT_FAN_OUT_ ? own->seats - first : (int)PLAIT_FAN_OUT_;
  for (int64_t index = own->first;; index += own->step) {
    for (int i = 0; i < count; ++i) {
      if (guests[i] == NULL && plait_has_tasks_(&seats[first + i])) {
        guests[i] = plait_invite_(crew, &seats[first + i]);
      }
    }
    if ((self != NULL && !plait_has_room_(self, own->number)) || !plait_claim_(own)) break;
    own->task(own->context, index, own->number);
  }
  plait_steal_(own, self);
  for (int i = 0; i < count; ++i) {
    if (guests[i] != NULL) plait_see_off_(guests[i], &seats[first + i]);
  }
}

static inline void* plait_serve_(void* worker) {
  plait_worker_* self = (plait_worker_*)worker;
  plait_lock_(&self->bell);
  plait_unlock_(&self->bell);
  for (uintptr_t state; (state = plait_state_(self)) != PLAIT_DISMISSED_;) {
    if (state == PLAIT_IDLE_) {
      plait_wait_(self, PLAIT_IDLE_, PLAIT_ASLEEP_, plait_has_room_(self, 1) ? PLAIT_LOOKS_ : 0);
      continue;
    }
    __builtin_prefetch((const void*)state, 1);
    if (!plait_change_(self, state, state + PLAIT_SEATED_)) continue;
    plait_sit_(self->crew, (plait_seat_*)state, self);
    state = __atomic_exchange_n(&self->state, (uintptr_t)PLAIT_IDLE_, __ATOMIC_ACQ_REL);
    if (state & PLAIT_AWAITED_) plait_ring_(self);
  }
  return NULL;
}

/* Runs each task below `count` once, on up to `threads` threads, for a caller that has entered.
   `step` is 1, or -1 to go through each share backwards. It allocates only to start a worker. */
static inline void plait_launch_(plait_crew_* crew, int threads, int64_t count, int step,
                                 plait_task_ task, void* context) {
  const int most = 1 + plait_room_in_(crew).each;
  if (threads > most) threads = most;
  if (threads > count) threads = (int)count;
  if (threads <= 1) {
    for (int64_t i = 0; i < count; ++i) task(context, step > 0 ? i : count - 1 - i, 0);
    return;
  }
  plait_seat_* seats = (plait_seat_*)__builtin_alloca_with_align(
      (size_t)threads * sizeof(plait_seat_), 8 * PLAIT_APART_);
  int64_t begin = 0;
  for (int i = 0; i < threads; ++i) {
    plait_seat_* seat = &seats[i];
    seat->task = task;
    seat->context = context;
    seat->count = seat->unclaimed = count / threads + (i < count % threads ? 1 : 0);
    seat->first = step > 0 ? begin : begin + seat->count - 1;
    seat->stolen = 0;
    seat->step = step;
    seat->number = i;
    seat->seats = threads;
    begin += seat->count;
  }
  plait_sit_(crew, seats, NULL);
}

#endif
