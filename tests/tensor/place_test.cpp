#include <plait/place.hpp>

#include <sstream>

#include "support/gpu.hpp"
#include "support/random_graph.hpp"
#include "support/random_places.hpp"
#include "support/split_network.hpp"
#include "support/temporary_folder.hpp"
#include "tensor/fixture.hpp"

namespace plait::tensor_test {
namespace {

using test::SplitNetwork;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr Place interpreted = {Device::reference};

Model model_of(const SplitNetwork& network) {
  const auto f = [&](const SplitNetwork::Weights& w, const Tensor& x) {
    return network.with_gradients(w, x);
  };
  return trace(f, {.dynamic = {batch}}, SplitNetwork::weights(), SplitNetwork::inputs(2));
}

std::vector<std::string> transfers_of(const Model& model) {
  std::istringstream text(show(model, Stage::optimized));
  std::vector<std::string> transfers;
  for (std::string line; std::getline(text, line);) {
    if (line.find(": send $") == std::string::npos) continue;
    transfers.push_back(line.substr(0, line.find(": ")) + " > " +
                        line.substr(line.find(" to ") + 4));
  }
  return transfers;
}

TEST(GpuPlaces, ANetworkSplitBetweenTheCpuAndAGpuGivesTheUnsplitResults) {
  SplitNetwork{.first = {test::gpu_device()}}.expect_the_unsplit_results();
  SplitNetwork{{Device::cpu}, {test::gpu_device()}}.expect_the_unsplit_results();
}

TEST(Places, AValueGoesOnceToEachPlaceThatReadsIt) {
  const auto f = [](const Tensor& x) {
    const Tensor y = on(interpreted, [](const Tensor& in) { return exp(in); })(x);
    return std::pair(y * y, sin(y));
  };
  EXPECT_THAT(transfers_of(trace(f, pixels({1}))), ElementsAre("reference > cpu"));
}

TEST(Places, TheDerivativeOfASendIsAReceive) {
  const auto f = [](const Tensor& x) {
    const Tensor y = on({.rank = 0}, [](const Tensor& in) { return exp(in); })(x);
    return on({.rank = 1}, [](const Tensor& in) { return sum(sin(in)); })(y);
  };
  EXPECT_THAT(transfers_of(trace(grad(f), pixels({1, 2}))),
              ElementsAre("cpu of rank 0 > cpu of rank 1", "cpu of rank 1 > cpu of rank 0",
                          // The gradient itself, which every rank gets.
                          "cpu of rank 0 > cpu of rank 1"));
}

TEST(Places, TheInnermostDeviceAndRankDecide) {
  const auto inner = on(interpreted, [](const Tensor& x) { return exp(x); });
  const auto outer = on({Device::cpu, 0, 1}, [&](const Tensor& x) { return sin(inner(x)); });
  EXPECT_THAT(show(trace(outer, pixels({1})), Stage::graph),
              testing::AllOf(HasSubstr("exp(%0) on reference of rank 1"),
                             HasSubstr("sin(%1) on cpu of rank 1")));
}

TEST(Places, SurviveSavingAndLoading) {
  const TemporaryFolder folder;
  const Model model = model_of({interpreted, {.rank = 0}});
  save(folder / "split.plait", model);
  EXPECT_EQ(show(load(folder / "split.plait"), Stage::graph), show(model, Stage::graph));
  EXPECT_THAT(show(model, Stage::graph, Format::json), HasSubstr("\"version\":2"));
  EXPECT_THAT(show(model_of({}), Stage::graph, Format::json), HasSubstr("\"version\":1"));
}

TEST(Places, WorkUnderVmapAndAroundLoops) {
  const auto twice = on(interpreted, [](const Tensor& x) {
    return while_loop([](const Tensor& y) { return sum(y) < 10; },
                      [](const Tensor& y) { return y * 2; }, x);
  });
  EXPECT_THAT(floats(vmap(twice, batch)(rows(2)) + 1), ElementsAre(5, 9, 5, 9));
}

TEST(Places, MistakesAreErrors) {
  const auto negated = [](const Tensor& x) { return -x; };
  const Tensor x = pixels({1});
  EXPECT_THAT(error_of([&] { return floats(on({.rank = 1}, negated)(x)); }),
              HasSubstr("mpirun -n 2"));
  EXPECT_THAT(error_of([&] { return on({.rank = -1}, negated)(x); }),
              HasSubstr("cannot be negative"));
  EXPECT_THAT(error_of([&] { return on({.device_index = 1}, negated)(x); }),
              HasSubstr("needs a GPU"));
  const auto of_constants = jit(on({Device::opencl, 99}, [&] { return exp(x); }));
  EXPECT_THAT(error_of(of_constants), HasSubstr("no device opencl:99"));
  const auto in_a_branch = [&] {
    return floats(
        cond(sum(x) > 0, [&] { return on(interpreted, negated)(x); }, [&] { return x * 2; }));
  };
  EXPECT_THAT(error_of(in_a_branch), HasSubstr("no op within it can have another place"));
  EXPECT_THAT(error_of([&] { return placed(model_of({}), "nothing", {}); }),
              HasSubstr("no op's label"));
  EXPECT_THAT(error_of([&] { return placed(model_of({}), "(", {}); }),
              HasSubstr("not a regular expression"));
}

TEST(Places, OneRankSumsToItself) {
  EXPECT_EQ(ranks::count(), 1);
  EXPECT_THAT(floats(ranks::all_reduce(pixels({1, 2}))), ElementsAre(1, 2));
  EXPECT_THAT(error_of([] { return ranks::receive(1); }), HasSubstr("mpirun starts more"));
}

class RandomPlaces : public testing::TestWithParam<int> {};

/// These have extents that data decide, checks, branches and loops.
TEST_P(RandomPlaces, ChangeNoResult) {
  test::expect_no_change_from_places(GetParam(), {interpreted, {Device::cpu}}, Device::reference);
}

INSTANTIATE_TEST_SUITE_P(Seed, RandomPlaces, testing::Range(0, test::seed_count(60)));

}  // namespace
}  // namespace plait::tensor_test
