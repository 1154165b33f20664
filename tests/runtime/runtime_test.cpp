#include <gtest/gtest.h>
#include <sched.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <chrono>
#include <filesystem>
#include <fstream>
#include <latch>
#include <thread>

#include "runtime/call.hpp"
#include "runtime/cores.hpp"
#include "runtime/thread_pool.hpp"
#include "support/temporary_folder.hpp"

namespace plait::runtime {
namespace {

/// Each task runs once, and no two at a time have one worker's number.
bool runs_each_task_once(std::int64_t tasks, int threads) {
  std::vector<int> runs(tasks);
  std::vector<std::atomic<bool>> in_use(threads);
  std::atomic<bool> clashed = false;
  parallel_for(tasks, threads, [&](std::int64_t task, int worker) {
    if (in_use.at(worker).exchange(true)) clashed = true;
    ++runs.at(task);
    in_use[worker] = false;
  });
  return !clashed && std::ranges::count(runs, 1) == tasks;
}

/// Returns only if `threads` tasks run at the same time.
void meet(int threads) {
  std::latch all(threads);
  parallel_for(threads, threads, [&](std::int64_t, int) { all.arrive_and_wait(); });
}

TEST(ThreadPool, RunsEachTaskOnceOnAnyNumberOfThreads) {
  for (int round = 0; round < 50; ++round) {
    for (const int threads : {1, 2, 3, 17}) {
      for (const std::int64_t tasks : {0, 1, 2, 5, 16, 1000}) {
        ASSERT_TRUE(runs_each_task_once(tasks, threads)) << tasks << " on " << threads;
      }
    }
  }
}

TEST(ThreadPool, GoesBackwardsThroughEachShareIfAsked) {
  for (const int threads : {1, 2}) {
    std::latch all(threads);
    std::vector<std::vector<std::int64_t>> taken(threads);
    const auto take = [&](std::int64_t task, int worker) {
      if (taken[worker].empty()) all.arrive_and_wait();
      taken[worker].push_back(task);
    };
    parallel_for(7, threads, take, Direction::backwards);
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
  meet(4);
  std::this_thread::sleep_for(long_enough_to_sleep);
  std::latch both(2);
  bool finished = false;
  parallel_for(2, 2, [&](std::int64_t, int worker) {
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
  parallel_for(8, 2, [&](std::int64_t task, int worker) {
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

TEST(ThreadPool, ServesNestedAndConcurrentCallers) {
  std::atomic<int> right = 0;
  {
    std::array<std::jthread, 4> callers;
    for (std::jthread& caller : callers) {
      caller = std::jthread([&] {
        for (int round = 0; round < 200; ++round) {
          parallel_for(5, 3, [&](std::int64_t, int) { right += runs_each_task_once(9, 2); });
        }
      });
    }
  }
  EXPECT_EQ(right, 4 * 200 * 5);
}

TEST(ThreadPool, HasWorkersAgainInAForkedChild) {
  meet(2);
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    meet(2);
    _exit(0);
  }
  int status = -1;
  ASSERT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);
}

TEST(ThreadPool, CountsTheCoresThatAffinityAllows) {
  int cores = 0;
  std::jthread([&] {
    cpu_set_t one = {};
    CPU_SET(sched_getcpu(), &one);
    if (sched_setaffinity(0, sizeof(one), &one) == 0) cores = available_cores();
  }).join();
  EXPECT_EQ(cores, 1);
}

TEST(ThreadPool, IdleWorkersFallAsleep) {
  meet(3);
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

TEST(ControlGroups, TheLeastQuotaOnTheWayUpCounts) {
  const TemporaryFolder root;
  const auto write = [&](const char* name, const std::string& text) {
    std::filesystem::create_directories((root / name).parent_path());
    root.write(name, text);
  };
  EXPECT_EQ(cpu_quota(root / ""), std::nullopt);
  write("proc/self/cgroup", "0::/pods/one/unmounted\n");
  write("sys/fs/cgroup/pods/one/cpu.max", "max 100000\n");
  EXPECT_EQ(cpu_quota(root / ""), std::nullopt);
  write("sys/fs/cgroup/cpu.max", "800000 100000\n");
  write("sys/fs/cgroup/pods/cpu.max", "250000 100000\n");
  EXPECT_EQ(cpu_quota(root / ""), 3);

  write("proc/self/cgroup", "5:cpuset:/job\n4:cpu,cpuacct:/job\n");
  write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "-1\n");
  write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
  EXPECT_EQ(cpu_quota(root / ""), std::nullopt);
  write("sys/fs/cgroup/cpu,cpuacct/job/cpu.cfs_quota_us", "50000\n");
  write("sys/fs/cgroup/cpu,cpuacct/job/cpu.cfs_period_us", "100000\n");
  EXPECT_EQ(cpu_quota(root / ""), 1);
}

/// Allocates a temporary of each of two sizes and an output, and gives away their addresses. Then
/// waits at the latch, if there is one.
std::int32_t allocating_entry(void* const* buffers, const std::int64_t* sizes, Services* services) {
  auto* addresses = static_cast<void**>(buffers[0]);
  addresses[0] = services->reserve(services, sizes[0], 0, 0);
  addresses[1] = services->reserve(services, sizes[1], 1, 0);
  addresses[2] = services->allocate(services, 8, 1);
  if (buffers[1] != nullptr) static_cast<std::latch*>(buffers[1])->arrive_and_wait();
  return 0;
}

struct Allocations {
  std::array<void*, 3> addresses = {};
  CallResult result;
};

Allocations allocate(const Caller& caller, std::array<std::int64_t, 2> sizes,
                     std::latch* latch = nullptr) {
  Allocations made;
  const std::array<void*, 2> buffers = {made.addresses.data(), latch};
  made.result = caller.call(buffers.data(), sizes.data(), {.output_count = 2});
  return made;
}

TEST(Caller, ReusesTemporariesButNotOutputs) {
  const Caller caller(allocating_entry);
  const Allocations first = allocate(caller, {1000, 0});
  for (void* address : first.addresses) {
    EXPECT_NE(address, nullptr);
    EXPECT_EQ(std::bit_cast<std::uintptr_t>(address) % 64, 0);
  }
  EXPECT_EQ(first.result.outputs[0], nullptr);
  EXPECT_EQ(first.result.outputs[1].get(), first.addresses[2]);

  const Allocations second = allocate(caller, {10, 1 << 20});
  EXPECT_EQ(second.addresses[0], first.addresses[0]);
  EXPECT_NE(second.addresses[2], first.addresses[2]);
  EXPECT_EQ(second.result.workspace_bytes, 10 + (1 << 20));
  EXPECT_EQ(allocate(caller, {1000, 5}).addresses[1], second.addresses[1]);
}

TEST(IdleWorkspaces, GiveBackALargeOneOnceCallsDoWithoutIt) {
  constexpr std::size_t large = 64 << 20;
  IdleWorkspaces idle;
  const auto call_finds_it = [&](std::size_t used) {
    Workspace workspace = idle.take();
    const bool is_there = !workspace.blocks.empty();
    idle.put_back(std::move(workspace), used);
    return is_there;
  };
  idle.put_back({{{.bytes = large}}}, large);
  for (int call = 0; call < 20; ++call) EXPECT_TRUE(call_finds_it(call % 3 == 1 ? large / 2 : 1));
  for (int call = 0; call < 4; ++call) EXPECT_TRUE(call_finds_it(1));
  EXPECT_FALSE(call_finds_it(1));
}

TEST(IdleWorkspaces, GiveBackALargeOneThatAConcurrentCallHasLeft) {
  IdleWorkspaces idle;
  idle.put_back({{{.bytes = 64 << 20}}}, 64 << 20);
  idle.put_back({{{.bytes = 100}}}, 100);
  for (int call = 0; call < 10; ++call) idle.put_back(idle.take(), 1);
  EXPECT_EQ(idle.take().blocks.at(0).bytes, 100);
  EXPECT_TRUE(idle.take().blocks.empty());
}

TEST(SpareResults, ReuseALargeResultOnlyOnceItIsLetGo) {
  constexpr std::size_t large = 1 << 20;
  auto spares = std::make_shared<SpareResults>();
  std::shared_ptr<void> first = spares->allocate(0, large);
  const void* const address = first.get();
  const std::shared_ptr<void> second = spares->allocate(0, large);
  EXPECT_NE(second.get(), address);
  first = nullptr;
  EXPECT_NE(spares->allocate(1, large).get(), address);
  first = spares->allocate(0, large - 1);
  EXPECT_EQ(first.get(), address);
  spares = nullptr;
  std::fill_n(static_cast<char*>(first.get()), large - 1, 1);
}

TEST(Caller, GivesNullForImpossibleSizesAndRecovers) {
  const Caller caller(allocating_entry);
  const Allocations failed = allocate(caller, {-1, std::int64_t{1} << 62});
  EXPECT_EQ(failed.addresses[0], nullptr);
  EXPECT_EQ(failed.addresses[1], nullptr);
  EXPECT_NE(allocate(caller, {8, 8}).addresses[0], nullptr);
}

TEST(Caller, GivesConcurrentCallsWorkspacesOfTheirOwn) {
  const Caller caller(allocating_entry);
  allocate(caller, {64, 64});
  std::latch both(2);
  Allocations other;
  std::jthread thread([&] { other = allocate(caller, {64, 64}, &both); });
  const Allocations own = allocate(caller, {64, 64}, &both);
  thread.join();
  EXPECT_NE(own.addresses[0], other.addresses[0]);
}

}  // namespace
}  // namespace plait::runtime
