#include "platform/machine.hpp"

#include <gtest/gtest.h>
#include <sched.h>

#include <filesystem>
#include <thread>

#include "platform/control_groups.hpp"
#include "support/temporary_folder.hpp"

namespace plait::platform {
namespace {

TEST(Machine, CountsTheCoresThatAffinityAllows) {
  int cores = 0;
  std::jthread([&] {
    cpu_set_t one = {};
    CPU_SET(sched_getcpu(), &one);
    if (sched_setaffinity(0, sizeof(one), &one) == 0) cores = usable_cores(Thread::calling);
  }).join();
  EXPECT_EQ(cores, 1);
}

struct ControlGroups : testing::Test {
  void write(const char* name, const std::string& text) const {
    std::filesystem::create_directories((root / name).parent_path());
    root.write(name, text);
  }

  TemporaryFolder root;
};

TEST_F(ControlGroups, FreeMemoryIsTheLeastRoomAndFilesGiveWay) {
  EXPECT_EQ(free_memory_under(root / ""), std::nullopt);
  write("proc/meminfo", "MemTotal:  900 kB\nHugePages_Free:  0\nMemAvailable:  100 kB\n");
  write("proc/self/cgroup", "0::/pods/one\n");
  write("sys/fs/cgroup/pods/one/memory.max", "max\n");
  EXPECT_EQ(free_memory_under(root / ""), 102400);
  write("sys/fs/cgroup/pods/memory.max", "9000\n");
  write("sys/fs/cgroup/pods/memory.current", "8000\n");
  write("sys/fs/cgroup/pods/memory.stat", "anon 5000\ninactive_file 2000\nactive_file 500\n");
  EXPECT_EQ(free_memory_under(root / ""), 3500);
  write("sys/fs/cgroup/pods/memory.stat", "slab_reclaimable 4000\nslab_unreclaimable 100\n");
  EXPECT_EQ(free_memory_under(root / ""), 5000);

  write("proc/self/cgroup", "4:memory:/job\n");
  write("sys/fs/cgroup/memory/job/memory.limit_in_bytes", "7000\n");
  write("sys/fs/cgroup/memory/job/memory.usage_in_bytes", "7500\n");
  EXPECT_EQ(free_memory_under(root / ""), 0);
  write("sys/fs/cgroup/memory/job/memory.stat", "inactive_file 100\ntotal_inactive_file 1500\n");
  EXPECT_EQ(free_memory_under(root / ""), 1000);
  // Version 1 has no word for "no limit".
  write("sys/fs/cgroup/memory/job/memory.limit_in_bytes", "9223372036854771712\n");
  EXPECT_EQ(free_memory_under(root / ""), 102400);
}

TEST_F(ControlGroups, TheLeastQuotaOnTheWayUpCounts) {
  EXPECT_EQ(cpu_quota_under(root / ""), std::nullopt);
  write("proc/self/cgroup", "0::/pods/one/unmounted\n");
  write("sys/fs/cgroup/pods/one/cpu.max", "max 100000\n");
  EXPECT_EQ(cpu_quota_under(root / ""), std::nullopt);
  write("sys/fs/cgroup/cpu.max", "800000 100000\n");
  write("sys/fs/cgroup/pods/cpu.max", "250000 100000\n");
  EXPECT_EQ(cpu_quota_under(root / ""), 3);

  write("proc/self/cgroup", "5:cpuset:/job\n4:cpu,cpuacct:/job\n");
  write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "-1\n");
  write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
  EXPECT_EQ(cpu_quota_under(root / ""), std::nullopt);
  write("sys/fs/cgroup/cpu,cpuacct/job/cpu.cfs_quota_us", "50000\n");
  write("sys/fs/cgroup/cpu,cpuacct/job/cpu.cfs_period_us", "100000\n");
  EXPECT_EQ(cpu_quota_under(root / ""), 1);
}

}  // namespace
}  // namespace plait::platform
