// The items of a group are fibers, which take turns from one barrier to the next.

#include <ucontext.h>

#include <array>
#include <vector>

#include "mock.hpp"

namespace mock_cuda {
namespace {

struct Fiber {
  ucontext_t context = {};
  bool has_ended = false;
  std::array<char, 1 << 16> stack;
};

struct Running {
  ucontext_t scheduler = {};
  Fiber* fiber = nullptr;
  unsigned item = 0;
  std::function<void(unsigned)> start;
};

Running running;

void wait_at_barrier() { swapcontext(&running.fiber->context, &running.scheduler); }

void run_item() {
  running.start(running.item);
  running.fiber->has_ended = true;
}

void prepare(Fiber& fiber) {
  getcontext(&fiber.context);
  fiber.context.uc_stack = {.ss_sp = fiber.stack.data(), .ss_size = fiber.stack.size()};
  fiber.context.uc_link = &running.scheduler;
  fiber.has_ended = false;
  makecontext(&fiber.context, run_item, 0);
}

}  // namespace

Status run_kernel(Entry entry, const std::int64_t* arguments, unsigned groups, unsigned items) {
  static std::vector<Fiber> fibers(256);
  for (unsigned group = groups; group-- > 0;) {
    running.start = [=](unsigned item) { entry(arguments, group, item, wait_at_barrier); };
    for (unsigned item = 0; item < items; ++item) prepare(fibers.at(item));
    for (unsigned ended = 0; ended < items;) {
      // Backwards, so that nothing can count on the order that is most natural.
      for (unsigned item = items; item-- > 0;) {
        running.fiber = &fibers[item];
        running.item = item;
        swapcontext(&running.scheduler, &fibers[item].context);
        ended += fibers[item].has_ended ? 1 : 0;
      }
      if (ended > 0 && ended < items) return launch_failed;
    }
  }
  return ok;
}

}  // namespace mock_cuda
