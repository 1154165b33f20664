/* Classifies the images on standard input with a pool of argv[1] threads, or none for 0, and writes
   the logits. Fails if a call allocates or changes the rounding mode. It is linked with --wrap.
   With a second argument, the child of a fork does that, with its parent's pool. */

#define _GNU_SOURCE

#include <fenv.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "classifier.h"
#include "dense.h"
#include "runtime/crew.h"

static int allocations = 0;

void* __real_malloc(size_t bytes);
void* __real_calloc(size_t count, size_t bytes);
void* __real_realloc(void* old, size_t bytes);

void* __wrap_malloc(size_t bytes) {
  ++allocations;
  return __real_malloc(bytes);
}
void* __wrap_calloc(size_t count, size_t bytes) {
  ++allocations;
  return __real_calloc(count, bytes);
}
void* __wrap_realloc(void* old, size_t bytes) {
  ++allocations;
  return __real_realloc(old, bytes);
}

static void* aligned(size_t bytes) {
  char* memory = malloc(bytes + 64);
  return memory + -(uintptr_t)memory % 64;
}

static int failure(const char* text) {
  fprintf(stderr, "%s\n", text);
  return 1;
}

int main(int argc, char** argv) {
  static float images[8][28 * 28], logits[8][10], features[5], offset[3] = {-1, 0, 1}, scores[3],
                                                               active[3];
  const int64_t batch = (int64_t)fread(images, sizeof(images[0]), 8, stdin);
  const int64_t one = 1;
  fesetround(FE_DOWNWARD);
  plait_pool* pool = plait_pool_create(argc > 1 ? atoi(argv[1]) : 0);
  /* Kernels divide their work as they would on a larger machine. */
  if (pool != NULL) pool->threads = atoi(argv[1]);
  void* workspace = aligned(classifier_workspace_bytes(&batch));
  void* dense_workspace = aligned(dense_workspace_bytes(&one));
  if (allocations == 0) return failure("allocations are not counted");

  if (argc > 2) {
    /* The child inherits a lock that nobody there will release, as when a worker dozes off. */
    plait_worker_* worker = ((plait_crew_*)pool->state)->workers;
    while (plait_state_(worker) == PLAIT_IDLE_) plait_yield_();
    plait_lock_(&worker->bell);
    int status = 1;
    if (fork() != 0) return wait(&status) < 0 || status != 0;
    alarm(60);
  }

  allocations = 0;
  for (int round = 0; round < 2; ++round) {
    int code = classifier_run(&batch, images[0], logits[0], workspace, pool);
    if (code != 0) return failure(classifier_error_text(code));
    code = dense_run(&one, features, offset, scores, active, dense_workspace, pool);
    if (code != 0) return failure(dense_error_text(code));
  }
  if (allocations != 0) return failure("a call has allocated");
  const volatile float three = 3;
  if (1 / three * three == 1) return failure("a call has changed the rounding mode");
  if (scores[0] != -1 || active[0] != 0 || active[2] != 1)
    return failure("the second model is wrong");

  plait_pool_destroy(pool);
  fwrite(logits, sizeof(float), (size_t)classifier_output_elements(&batch, 0), stdout);
  return 0;
}
