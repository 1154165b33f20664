#include "runtime/thread_pool.hpp"

#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <filesystem>
#include <fstream>
#include <functional>
#include <latch>
#include <thread>
#include <vector>

#include "runtime/cores.hpp"
#include "runtime/crew.h"

namespace plait::runtime {
namespace {

using Body = std::function<void(std::int64_t task, int worker)>;

/// A pool that takes the machine to have so many cores.
class Crew {
 public:
  explicit Crew(int cores) : workers_(cores - 1) {
    crew_.workers = workers_.data();
    crew_.capacity = cores - 1;
    crew_.cores = cores;
    crew_.serve = plait_serve_;
  }
  ~Crew() { plait_dismiss_(&crew_); }

  void enter() { plait_enter_(&crew_); }
  void leave() { plait_leave_(&crew_); }

  void run(std::int64_t tasks, int threads, Body body, int step = 1) {
    const auto task = [](void* context, std::int64_t index, int worker) {
      (*static_cast<Body*>(context))(index, worker);
    };
    enter();
    plait_launch_(&crew_, threads, tasks, step, task, &body);
    leave();
  }

  /// Returns only if `threads` tasks run at the same time.
  void meet(int threads) {
    std::latch all(threads);
    run(threads, threads, [&](std::int64_t, int) { all.arrive_and_wait(); });
  }

  /// Each task runs once, and no two at a time have one worker's number.
  bool runs_each_task_once(std::int64_t tasks, int threads) {
    std::vector<int> runs(tasks);
    std::vector<std::atomic<bool>> in_use(threads);
    std::atomic<bool> clashed = false;
    run(tasks, threads, [&](std::int64_t task, int worker) {
      if (in_use.at(worker).exchange(true)) clashed = true;
      ++runs.at(task);
      if (task % 7 == 3) std::this_thread::yield();
      in_use[worker] = false;
    });
    return !clashed && std::ranges::count(runs, 1) == tasks;
  }

  [[nodiscard]] std::ptrdiff_t started() const {
    return std::ranges::count_if(
        workers_, [](const plait_worker_& each) { return plait_state_(&each) != PLAIT_ABSENT_; });
  }

 private:
  std::vector<plait_worker_> workers_;
  plait_crew_ crew_ = {};
};

/// Returns only if the process's pool has a worker, or needs none.
void meet_in_the_process() {
  const int threads = std::min(available_cores(), 2);
  std::latch all(threads);
  parallel_for(threads, threads, [&](std::int64_t, int) { all.arrive_and_wait(); });
}

TEST(ThreadPool, RunsEachTaskOnceOnAnyNumberOfThreads) {
  Crew crew(12);
  for (int round = 0; round < 20; ++round) {
    for (const int threads : {1, 2, 3, 9, 17}) {
      for (const std::int64_t tasks : {0, 1, 2, 5, 16, 200}) {
        ASSERT_TRUE(crew.runs_each_task_once(tasks, threads)) << tasks << " on " << threads;
      }
    }
  }
}

TEST(ThreadPool, StartsOnlyTheWorkersThatHaveTasksAndCores) {
  Crew crew(48);
  crew.meet(3);
  crew.run(2, 48, [](std::int64_t, int) {});
  EXPECT_EQ(crew.started(), 2);
  crew.meet(48);
  crew.run(500, 200, [](std::int64_t, int worker) { EXPECT_LT(worker, 48); });
}

TEST(ThreadPool, GoesBackwardsThroughEachShareIfAsked) {
  Crew crew(2);
  for (const int threads : {1, 2}) {
    std::latch all(threads);
    std::vector<std::vector<std::int64_t>> taken(threads);
    const auto take = [&](std::int64_t task, int worker) {
      if (taken[worker].empty()) all.arrive_and_wait();
      taken[worker].push_back(task);
    };
    crew.run(7, threads, take, -1);
    EXPECT_EQ(taken.front().front(), threads == 1 ? 6 : 3);
    EXPECT_EQ(taken.back().front(), 6);
    std::vector<std::int64_t> tasks;
    for (const auto& some : taken) tasks.insert(tasks.end(), some.begin(), some.end());
    std::ranges::sort(tasks);
    EXPECT_EQ(tasks, (std::vector<std::int64_t>{0, 1, 2, 3, 4, 5, 6}));
  }
}

TEST(ThreadPool, WakesSleepingWorkersAndASleepingCaller) {
  constexpr std::chrono::milliseconds long_enough_to_sleep(10);
  Crew crew(4);
  crew.meet(4);
  std::this_thread::sleep_for(long_enough_to_sleep);
  std::latch both(2);
  bool finished = false;
  crew.run(2, 2, [&](std::int64_t, int worker) {
    both.arrive_and_wait();
    if (worker == 0) return;
    std::this_thread::sleep_for(long_enough_to_sleep);
    finished = true;
  });
  EXPECT_TRUE(finished);
}

TEST(ThreadPool, TakesOverTheTasksOfABlockedWorkerFromTheFarEnd) {
  std::latch worker_started(1);
  std::latch others_done(7);
  std::vector<std::int64_t> callers;
  Crew(2).run(8, 2, [&](std::int64_t task, int worker) {
    if (worker == 1) {
      worker_started.count_down();
      others_done.wait();
      return;
    }
    worker_started.wait();
    callers.push_back(task);
    others_done.count_down();
  });
  EXPECT_EQ(callers, (std::vector<std::int64_t>{0, 1, 2, 3, 7, 6, 5}));
}

TEST(ThreadPool, GivesEachOfTwoCallersHalfTheCores) {
  Crew crew(6);
  std::latch first_three(3);
  std::latch all(6);
  const std::jthread other([&] {
    first_three.wait();
    crew.run(3, 3, [&](std::int64_t, int) { all.arrive_and_wait(); });
  });
  crew.run(3, 3, [&](std::int64_t, int) {
    first_three.count_down();
    all.arrive_and_wait();
  });
}

TEST(ThreadPool, HasWorkersMakeWayForAnotherCaller) {
  Crew crew(2);
  std::latch both(2);
  std::atomic<int> by_the_worker = 0;
  std::vector<int> runs(50);
  crew.run(50, 2, [&](std::int64_t task, int worker) {
    ++runs[task];
    if (worker == 1 && by_the_worker++ == 0) crew.enter();
    if (task == 0 || task == 25) both.arrive_and_wait();
  });
  crew.leave();
  EXPECT_EQ(by_the_worker, 1);
  EXPECT_EQ(runs, std::vector(50, 1));
}

TEST(ThreadPool, ServesNestedAndConcurrentCallers) {
  Crew crew(16);
  std::atomic<int> right = 0;
  std::vector<std::jthread> callers(4);
  for (std::jthread& caller : callers) {
    caller = std::jthread([&] {
      for (int round = 0; round < 100; ++round) {
        crew.run(5, 3, [&](std::int64_t, int) { right += crew.runs_each_task_once(9, 2); });
        parallel_for(5, 3, [&](std::int64_t, int) { ++right; });
      }
    });
  }
  callers.clear();
  EXPECT_EQ(right, 4 * 100 * 10);
}

TEST(ThreadPool, HasWorkersAgainInAForkedChild) {
  meet_in_the_process();
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    meet_in_the_process();
    _exit(0);
  }
  int status = -1;
  ASSERT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);
}

TEST(ThreadPool, IdleWorkersFallAsleep) {
  Crew crew(3);
  crew.meet(3);
  const auto running = [] {
    int count = 0;
    for (const auto& thread : std::filesystem::directory_iterator("/proc/self/task")) {
      std::string status;
      std::getline(std::ifstream(thread.path() / "stat"), status);
      count += status.find(") R ") != std::string::npos ? 1 : 0;
    }
    return count;
  };
  for (int look = 0; look < 6000 && running() > 1; ++look) {
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  EXPECT_EQ(running(), 1);
}

}  // namespace
}  // namespace plait::runtime
