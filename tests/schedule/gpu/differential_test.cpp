// A GPU's kernels against the interpreter, on the table of op cases and on random graphs.

#include <gtest/gtest.h>

#include "support/gpu.hpp"
#include "support/op_cases/op_cases.hpp"
#include "support/random_graph.hpp"

namespace plait::test {
namespace {

class GpuOpCase : public testing::TestWithParam<std::size_t> {
 protected:
  [[nodiscard]] static const OpCase& op_case() { return op_cases()[GetParam()]; }
};

TEST_P(GpuOpCase, MatchesTheInterpreterAtAllSizesFromOneCompilation) {
  Comparison(op_case().symbolic(op_case().dtypes.front())).expect_agreement(for_large_gpu());
}

TEST_P(GpuOpCase, MatchesTheInterpreterInItsOtherDtypes) {
  for (const DType dtype : ir::rest_of(op_case().dtypes, 1)) {
    SCOPED_TRACE(to_string(dtype));
    Comparison(op_case().symbolic(dtype)).expect_agreement(for_gpu());
  }
}

TEST_P(GpuOpCase, MatchesTheInterpreterWithStaticExtents) {
  Comparison(op_case().fixed(op_case().dtypes.front(), op_case().runs.front()))
      .expect_agreement(GetParam() % 2 == 0 ? for_large_gpu() : for_small_gpu());
}

INSTANTIATE_TEST_SUITE_P(Gpu, GpuOpCase, testing::Range(std::size_t{0}, op_cases().size()),
                         [](const auto& test) { return op_cases()[test.param].name; });

class GpuRandomGraph : public testing::TestWithParam<int> {};

TEST_P(GpuRandomGraph, MatchesTheInterpreter) {
  // Five, as the generator goes by the remainders by three and by four.
  const int turn = GetParam() % 5;
  Variant variant = turn < 2 ? for_large_gpu() : turn == 2 ? for_small_gpu() : for_gpu();
  variant.options.fuse = variant.options.optimize = turn != 4;
  Comparison(random_graph(GetParam())).expect_agreement(variant);
}

INSTANTIATE_TEST_SUITE_P(Gpu, GpuRandomGraph, testing::Range(0, seed_count(30)));

}  // namespace
}  // namespace plait::test
