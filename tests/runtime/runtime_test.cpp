#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <latch>
#include <thread>

#include "runtime/call.hpp"

namespace plait::runtime {
namespace {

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
