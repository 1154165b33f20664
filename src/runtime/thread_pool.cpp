#include "runtime/thread_pool.hpp"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <exception>
#include <memory>
#include <thread>
#include <vector>

#include "base/float_mode.hpp"

namespace plait::runtime {
namespace {

using namespace std::chrono_literals;

/// How long a waiting thread keeps its core to itself. After that it yields between looks, which
/// adds a system call to its reaction and lets a thread run that has no core of its own.
constexpr auto greedy_time = 20us;
/// How long a thread waits before it sleeps: long enough to bridge a serial kernel, since waking
/// takes tens of microseconds.
constexpr auto spin_time = 500us;
constexpr int looks_per_clock_reading = 32;

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

/// False if `ready` has not come true within `spin_time`.
template <class Ready>
bool spin_until(Ready ready) {
  if (ready()) return true;
  const auto start = std::chrono::steady_clock::now();
  for (;;) {
    for (int look = 0; look < looks_per_clock_reading; ++look) {
      if (ready()) return true;
      relax();
    }
    const auto waited = std::chrono::steady_clock::now() - start;
    if (waited > spin_time) return false;
    if (waited > greedy_time) std::this_thread::yield();
  }
}

/// The handshake between the caller and one worker. The caller takes back an invitation that was
/// not accepted in time, so it never waits for a worker that is asleep or has no core.
class Handshake {
 public:
  void invite() {
    if (state_.exchange(invited) == worker_asleep) state_.notify_all();
  }

  void withdraw_or_join() {
    int state = state_.load();
    if (state == invited && state_.compare_exchange_strong(state, idle)) return;
    if (spin_until([&] { return state_.load() != working; })) return;
    if (change(working, caller_asleep)) state_.wait(caller_asleep);
  }

  void accept() {
    while (!spin_until([&] { return state_.load() == invited && change(invited, working); })) {
      if (change(idle, worker_asleep)) state_.wait(worker_asleep);
    }
  }

  void finish() {
    if (state_.exchange(idle) == caller_asleep) state_.notify_all();
  }

 private:
  static constexpr int idle = 0;
  static constexpr int worker_asleep = 1;
  static constexpr int invited = 2;
  static constexpr int working = 3;
  static constexpr int caller_asleep = 4;

  bool change(int from, int to) { return state_.compare_exchange_strong(from, to); }

  std::atomic<int> state_ = idle;
};

struct Job {
  TaskFunction run = nullptr;
  void* context = nullptr;
  int threads = 0;
  Direction direction = Direction::forwards;
};

/// All that a thread needs to start on a job, in one cache line. The alignment also keeps it from
/// being prefetched along with a neighbour's.
struct alignas(128) Share {
  /// Gives the right to one task: the owner's is at `begin`, and any other thread's before `end`.
  bool claim() {
    return unclaimed.load(std::memory_order_relaxed) > 0 &&
           unclaimed.fetch_sub(1, std::memory_order_relaxed) > 0;
  }

  void run(std::int64_t task, int worker) const {
    job.run(job.context, job.direction == Direction::forwards ? task : last - (task - begin),
            worker);
  }

  Handshake handshake;
  Job job;
  std::int64_t begin = 0;
  std::int64_t last = 0;
  std::atomic<std::int64_t> end = 0;
  std::atomic<std::int64_t> unclaimed = 0;
};

class Pool {
 public:
  /// False if the pool is serving another caller.
  bool try_run(std::int64_t tasks, Job job) {
    if (busy_.exchange(true, std::memory_order_acquire)) return false;
    job.threads = grow(job.threads);
    if (job.threads > 1) {
      deal(tasks, job);
      for (int worker = 1; worker < job.threads; ++worker) shares_[worker]->handshake.invite();
      work(0);
      for (int worker = 1; worker < job.threads; ++worker) {
        shares_[worker]->handshake.withdraw_or_join();
      }
    }
    busy_.store(false, std::memory_order_release);
    return job.threads > 1;
  }

 private:
  /// Gives the number of threads that there are to use, which is lower if the system has no more.
  int grow(int threads) {
    try {
      shares_.reserve(threads);
      while (std::ssize(shares_) < threads) {
        auto share = std::make_unique<Share>();
        const int worker = static_cast<int>(shares_.size());
        if (worker > 0) std::thread(&Pool::serve, this, share.get(), worker).detach();
        shares_.push_back(std::move(share));
      }
      return threads;
    } catch (const std::exception&) {
      return static_cast<int>(shares_.size());
    }
  }

  void deal(std::int64_t tasks, const Job& job) {
    const std::int64_t each = tasks / job.threads;
    const std::int64_t left_over = tasks % job.threads;
    std::int64_t begin = 0;
    for (int worker = 0; worker < job.threads; ++worker) {
      const std::int64_t count = each + (worker < left_over ? 1 : 0);
      Share& share = *shares_[worker];
      share.job = job;
      share.begin = begin;
      begin += count;
      share.last = begin - 1;
      share.end.store(begin, std::memory_order_relaxed);
      share.unclaimed.store(count, std::memory_order_relaxed);
    }
  }

  void work(int worker) {
    Share& own = *shares_[worker];
    const int threads = own.job.threads;
    for (std::int64_t task = own.begin; own.claim(); ++task) own.run(task, worker);
    for (int distance = 1; distance < threads; ++distance) {
      Share& other = *shares_[(worker + distance) % threads];
      while (other.claim()) {
        other.run(other.end.fetch_sub(1, std::memory_order_relaxed) - 1, worker);
      }
    }
  }

  [[noreturn]] void serve(Share* share, int worker) {
    const DefaultFloatMode mode;  // A thread starts in the mode of the one that made it.
    for (;;) {
      share->handshake.accept();
      work(worker);
      share->handshake.finish();
    }
  }

  /// The caller's comes first. The list changes only while no worker is working.
  std::vector<std::unique_ptr<Share>> shares_;
  alignas(128) std::atomic<bool> busy_ = false;
};

/// Never destroyed, so that it outlives its workers and serves callers during exit. A forked child
/// has none of the workers, and starts afresh.
Pool& process_pool() {
  static Pool* const pool = std::make_unique<Pool>().release();
  [[maybe_unused]] static const int registered =
      pthread_atfork(nullptr, nullptr, [] { std::construct_at(pool); });
  return *pool;
}

}  // namespace

void parallel_for(std::int64_t tasks, int threads, TaskFunction run, void* context,
                  Direction direction) {
  if (tasks > 1 && threads > 1) {
    const int useful = static_cast<int>(std::min<std::int64_t>(threads, tasks));
    if (process_pool().try_run(tasks, {run, context, useful, direction})) return;
  }
  for (std::int64_t task = 0; task < tasks; ++task) {
    run(context, direction == Direction::forwards ? task : tasks - 1 - task, 0);
  }
}

}  // namespace plait::runtime
