#include "schedule/host/workspace.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <random>
#include <vector>

#include "base/memory.hpp"
#include "ir/build.hpp"
#include "schedule/plan/thrifty_order.hpp"
#include "schedule/recompute/replay.hpp"

namespace plait::schedule {
namespace {

class RandomWorkspace : public testing::Test {
 protected:
  int below(int end) { return static_cast<int>(random_() % end); }

  std::vector<Temporary> temporaries(int count) {
    std::vector<Temporary> all;
    for (int position = 0; std::ssize(all) < count; position += below(2)) {
      const ir::Type type = {below(2) == 0 ? DType::f32 : DType::u8, {extent(), extent()}};
      if (below(4) == 0) {
        all.push_back({{aligned_bytes(type) * threads_, position, position}, std::nullopt});
      } else {
        const int last = position + below(below(4) == 0 ? count : 3);
        all.push_back({{aligned_bytes(type), position, last}, ir::parameter("x", type)});
      }
    }
    return all;
  }

  /// At the bounds, and far from the likely ones.
  sym::Values sizes() {
    const auto one_of = [&](const std::array<int, 4>& values) { return values[below(4)]; };
    return {{batch_, one_of({0, 1, 3, 32})},
            {length_, one_of({0, 1, 64, 5000})},
            {found_, one_of({0, 1, 7, 1000000})},
            {threads_, one_of({1, 2, 3, max_threads})}};
  }

  Dataflow dataflow(int count) {
    Dataflow flow;
    const int free_count = count - below(3);
    for (int i = 0; i < count; ++i) {
      Dataflow::Task task = {.writes = {i}, .is_last = i >= free_count};
      for (int earlier = 0; earlier < std::min(i, free_count); ++earlier) {
        if (below(i) >= 2) continue;
        task.producers.push_back(earlier);
        // Otherwise it waits only for an extent.
        if (below(8) == 0) continue;
        task.reads.push_back(earlier);
        flow.buffers[earlier].readers.push_back(i);
      }
      flow.tasks.push_back(std::move(task));
      flow.buffers.push_back({std::int64_t{1} << (14 + below(10))});
    }
    return flow;
  }

 private:
  Expr extent() {
    const std::array<Expr, 9> extents = {below(3),
                                         1 + below(500),
                                         batch_,
                                         length_,
                                         found_,
                                         ceil_div(length_, 16),
                                         length_ + batch_,
                                         min(found_, below(2000)),
                                         max(length_ - 100, 0)};
    return extents[below(extents.size())];
  }

  std::mt19937_64 random_{1};
  Symbol batch_ = Symbol::bounded("batch", {0, 32}, 1);
  Symbol length_ = Symbol::bounded("length", {0, 5000}, 64);
  Symbol found_ = Symbol::extent("found");
  Symbol threads_ = Symbol::bounded("threads", {1, max_threads});
};

void expect_apart(const std::vector<Temporary>& temporaries, const WorkspaceLayout& layout,
                  const sym::Values& sizes) {
  std::vector<std::int64_t> slot_starts = {0};
  for (const Expr& bytes : layout.slot_bytes) {
    slot_starts.push_back(slot_starts.back() + evaluate(bytes, sizes));
  }
  std::vector<std::int64_t> starts;
  std::vector<std::int64_t> ends;
  for (std::size_t i = 0; i < temporaries.size(); ++i) {
    const Lifetime& own = temporaries[i].lifetime;
    const auto [slot, offset] = layout.places[i];
    starts.push_back(slot_starts[slot] + offset);
    ends.push_back(starts[i] + evaluate(own.bytes, sizes));
    ASSERT_EQ(starts[i] % buffer_alignment, 0) << i;
    ASSERT_LE(ends[i], slot_starts[slot + 1]) << i;
    for (std::size_t j = 0; j < i; ++j) {
      if (temporaries[j].lifetime.last < own.first) continue;
      ASSERT_GE(std::max(starts[i], starts[j]), std::min(ends[i], ends[j])) << i << " and " << j;
    }
  }
}

TEST_F(RandomWorkspace, TemporariesThatAreAliveTogetherNeverOverlap) {
  for (int trial = 0; trial < 200; ++trial) {
    SCOPED_TRACE(trial);
    const std::vector<Temporary> all = temporaries(1 + below(40));
    const WorkspaceLayout layout = lay_out(all, /*is_fixed=*/trial % 2 == 0);
    for (int run = 0; run < 8; ++run) ASSERT_NO_FATAL_FAILURE(expect_apart(all, layout, sizes()));
  }
}

TEST_F(RandomWorkspace, AThriftierOrderRunsEachKernelOnceAfterItsProducers) {
  int reordered = 0;
  for (int trial = 0; trial < 200; ++trial) {
    SCOPED_TRACE(trial);
    const Dataflow flow = dataflow(4 + below(60));
    const std::vector<int> usual = ir::axis_range(0, static_cast<int>(flow.tasks.size()));
    const std::vector<int> order = thriftier_order(flow, usual).value_or(usual);
    reordered += order != usual ? 1 : 0;
    ASSERT_TRUE(std::ranges::is_permutation(order, usual));
    ASSERT_TRUE(std::ranges::is_sorted(order, {}, [&](int i) { return flow.tasks[i].is_last; }));
    std::vector<bool> is_done(order.size());
    for (const int task : order) {
      for (const int producer : flow.tasks[task].producers) ASSERT_TRUE(is_done[producer]);
      is_done[task] = true;
    }
  }
  EXPECT_GT(reordered, 50);
}

TEST(Replay, WhatWasReadFromAParameterThatIsUpdatedInPlaceIsKept) {
  const auto named = [](const char* name) { return ir::parameter(name, {DType::f32, {64}}); };
  const auto computed = [&](const char* name) { return -named(name); };
  const Value table = named("table");
  const Value x = named("x");
  const Value from_table = computed("a");
  const Value from_x = computed("b");
  const Value loss = computed("c");
  const Value gradient = computed("d");
  const Value updated = -table;
  const Value result = -x;
  const auto step = [](const Value& output, const std::vector<Value>& inputs) {
    return HostStep{
        .inputs = ir::joined(inputs, {output}), .outputs = {output}, .written = {output}};
  };
  HostStep update = step(updated, {table, loss});
  update.table = TableSetup{.home = updated, .cache = table};
  const Block block = {
      {{table, x}, {updated, result}},
      {},
      {step(from_table, {table}), step(from_x, {x}), step(loss, {from_table, from_x}), update,
       step(gradient, {from_table, from_x, loss}), step(result, {gradient})}};

  const ReplayGraph graph(block, {Site{"any", x.type()}});
  const ReplayGraph::Marks nothing(graph.buffers().size());
  EXPECT_EQ(graph.sequence(nothing), (std::vector{0, 1, 1, 2, 3, 4, 5}));
}

}  // namespace
}  // namespace plait::schedule
