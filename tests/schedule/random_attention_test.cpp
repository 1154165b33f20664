// Random attentions and their gradients against the interpreter, under default options, `fast` and
// on a GPU, at sizes that have several blocks of keys, several tasks for a head, and tails of each.

#include <gtest/gtest.h>

#include <limits>

#include "ops/attention.hpp"
#include "ops/layers/normalization.hpp"
#include "support/comparison.hpp"
#include "support/gpu.hpp"
#include "support/random_graph.hpp"
#include "transform/autodiff/differentiate.hpp"

namespace plait::test {
namespace {

constexpr int first_fast_seed = 1 << 20;
constexpr int first_gpu_seed = 1 << 21;
/// Added to any of those, for the gradients.
constexpr int backward_seeds = 1 << 16;

class RandomAttention : public testing::TestWithParam<int> {
 public:
  using Value = ir::Value;

  std::int64_t from(std::int64_t least, std::int64_t most) {
    return least + static_cast<std::int64_t>(random_() % (most - least + 1));
  }
  bool one_in(std::int64_t count) { return from(1, count) == 1; }
  static bool is_backward() { return (GetParam() & backward_seeds) != 0; }

  /// A prompt, a few tokens after a past, and one after a long one. Sizes: batch, queries, past.
  TrialBuilder start() {
    const std::vector<Sizes> runs = {{1, from(60, 210), one_in(2) ? 0 : from(1, 60)},
                                     {2, from(2, 20), from(80, 200)},
                                     {2, 1, from(0, 600)}};
    TrialBuilder t =
        one_in(4) ? TrialBuilder::fixed(runs[from(0, 2)]) : TrialBuilder::symbolic(runs);
    batch = t.size(0);
    queries = t.size(1);
    past = t.size(2);
    keys = queries + past;
    kv_heads = from(1, 2);
    group = one_in(3) ? 1 : from(2, 5 - kv_heads);
    width = one_in(3) ? from(1, 40) : 32 * from(1, 2);
    return t;
  }

  /// [batch, heads, length, width], which may lie in memory with the heads side by side.
  Value heads(TrialBuilder& t, DType dtype, std::int64_t count, const ir::Expr& length,
              std::int64_t holes_one_in) {
    // A query that sees a NaN has no gradient, and the kernel need not spread that to hidden keys.
    const bool has_holes = one_in(holes_one_in) && !is_backward();
    const Fill fill = has_holes ? Fill{Fill::Kind::holed, -1, 1} : reals(-1, 1);
    if (one_in(2)) return trained(t.input(dtype, {batch, count, length, width}, fill));
    return permute(trained(t.input(dtype, {batch, length, count, width}, fill)), {0, 2, 1, 3});
  }

  Value trained(const Value& input) { return trained_.emplace_back(input); }

  /// For all the matrices, or all but one.
  void add_gradients(TrialBuilder& t, const Value& y, double rounding) {
    if (one_in(3)) trained_.erase(trained_.begin() + from(0, 2));
    const Value cotangent = t.input(y.dtype(), y.shape(), reals(-1, 1));
    const ir::Function both = transform::pull_back({{}, {y}}, trained_, {0}, {cotangent});
    for (const Value& gradient : ir::rest_of(both.results(), 1)) {
      t.result(gradient, {.absolute = rounding, .of_largest = rounding});
    }
  }

  /// Each example has padding before a position of its own.
  Value is_token(TrialBuilder& t) const {
    const Value first = t.input(DType::i64, {batch, 1, 1, 1}, integers(-40, 60));
    return compare(CompareOp::less_equal, first, ir::iota(keys));
  }

  static Value bias_unless(const Value& is_seen, double hidden) {
    return select(is_seen, ir::scalar(DType::f32, 0), ir::scalar(DType::f32, hidden));
  }

  void expect_agreement(TrialBuilder& t, const Value& y) {
    const bool is_on_gpu = GetParam() >= first_gpu_seed;
    const bool is_fast = !is_on_gpu && GetParam() >= first_fast_seed;
    const double in_f32 = is_fast ? 5e-4 : 1e-5;
    const double rounding = y.dtype() == DType::f32   ? in_f32
                            : y.dtype() == DType::f16 ? 2e-3
                                                      : 1e-2;
    const Value merged =
        reshape(permute(y, {0, 2, 1, 3}), {batch, queries, kv_heads * group * width});
    const Value result = one_in(2) ? y : merged;
    is_backward() ? add_gradients(t, result, rounding) : t.result(result, {.absolute = rounding});
    std::vector<Variant> variants = is_fast
                                        ? for_every_dot_product()
                                        : ir::joined({for_host(), for_host()}, for_other_targets());
    if (is_on_gpu) variants = {for_gpu(), for_large_gpu(), for_small_gpu()};
    Variant& variant = variants[GetParam() % variants.size()];
    variant.options.precise = false;
    variant.most_threads = static_cast<int>(from(3, 17));
    const Trial trial = t.finish();
    const auto is_attention = [](const ir::Node& node) {
      return is_backward() ? node.as<ir::AttentionBackward>() != nullptr
                           : node.as<ir::Attention>() != nullptr;
    };
    EXPECT_TRUE(any_node(driver::optimized_graph(trial.function, variant.options), is_attention));
    Comparison(trial).expect_agreement(variant);
  }

  static constexpr double infinity = std::numeric_limits<double>::infinity();
  ir::Expr batch;
  ir::Expr queries;
  ir::Expr past;
  ir::Expr keys;
  std::int64_t kv_heads = 0;
  std::int64_t group = 0;
  std::int64_t width = 0;

 private:
  std::vector<Value> trained_;
  Random random_{static_cast<std::uint64_t>(GetParam())};
};

TEST_P(RandomAttention, AsAnOpMatchesTheInterpreter) {
  TrialBuilder t = start();
  const DType dtype = !one_in(4) ? DType::f32 : one_in(2) ? DType::f16 : DType::bf16;
  const Value q = heads(t, dtype, kv_heads * group, queries, 6);
  const Value k = heads(t, dtype, kv_heads, keys, 4);
  const Value v = heads(t, dtype, kv_heads, keys, 2);

  ops::AttentionSettings settings = {.soft_cap = one_in(4) ? 2.0 : 0.0};
  if (!one_in(4)) settings.causal_offset = one_in(4) ? from(-40, 40) : past;
  if (one_in(3)) settings.window_offset = past - from(0, 130);
  if (one_in(3)) settings.lengths = t.input(DType::i64, {batch}, integers(-2, keys + 20));
  if (one_in(4)) settings.query_starts = t.input(DType::i64, {batch}, integers(-50, 50));
  if (one_in(4)) settings.sinks = trained(t.input(dtype, {kv_heads * group}, reals(-3, 3)));
  switch (from(0, 6)) {
    case 0: settings.mask = is_token(t); break;
    case 1: settings.mask = bias_unless(is_token(t), one_in(2) ? -infinity : -3e38); break;
    case 2: settings.mask = t.input(DType::boolean, {queries, keys}, integers(0, 1)); break;
    case 3: settings.mask = t.input(dtype, {kv_heads * group, queries, keys}, reals(-4, 4)); break;
    default: break;
  }
  expect_agreement(t, ops::GroupedAttention(q, k, v, settings).result());
}

TEST_P(RandomAttention, WrittenOutMatchesTheInterpreter) {
  TrialBuilder t = start();
  const auto repeated = [&](const Value& x) {
    return reshape(broadcast_to(unsqueeze(x, {2}), {batch, kv_heads, group, keys, width}),
                   {batch, kv_heads * group, keys, width});
  };
  const Value q = heads(t, DType::f32, kv_heads * group, queries, 6);
  const Value k = repeated(heads(t, DType::f32, kv_heads, keys, 4));
  const Value v = repeated(heads(t, DType::f32, kv_heads, keys, 3));
  const Value scores = matmul(q * like(q, 0.5), move_axis(k, 3, 2) * like(q, 0.25));

  const Value own = unsqueeze(ir::iota(queries) + ir::from_extent(past), {1});
  Value is_seen = compare(CompareOp::less_equal, ir::iota(keys), own);
  const auto restrict_to = [&](const Value& also) {
    is_seen = binary(BinaryOp::bit_and, is_seen, also);
  };
  if (one_in(3)) {
    restrict_to(compare(CompareOp::less, own - ir::iota(keys), ir::from_extent(from(1, 130))));
  }
  if (one_in(2)) restrict_to(is_token(t));
  const double hidden = one_in(2) ? -infinity : -3e38;
  Value weights = ops::softmax(
      one_in(2) ? scores + bias_unless(is_seen, hidden) : select(is_seen, scores, like(q, hidden)),
      {3});
  if (one_in(2)) {
    weights = select(compare(CompareOp::not_equal, weights, weights), like(q, 0), weights);
  }
  expect_agreement(t, matmul(weights, v));
}

auto backward_from(int first, int count) {
  return testing::Range(first + backward_seeds, first + backward_seeds + count);
}

INSTANTIATE_TEST_SUITE_P(Backward, RandomAttention, backward_from(0, seed_count(300) / 40));
INSTANTIATE_TEST_SUITE_P(FastBackward, RandomAttention,
                         backward_from(first_fast_seed, seed_count(300) / 300));
// Each takes PoCL seconds to compile, so these run only if more seeds are asked for.
INSTANTIATE_TEST_SUITE_P(GpuBackward, RandomAttention,
                         backward_from(first_gpu_seed, seed_count(30) / 60));
INSTANTIATE_TEST_SUITE_P(Compiled, RandomAttention, testing::Range(0, seed_count(300) / 12));
INSTANTIATE_TEST_SUITE_P(Fast, RandomAttention,
                         testing::Range(first_fast_seed, first_fast_seed + seed_count(300) / 20));
INSTANTIATE_TEST_SUITE_P(Gpu, RandomAttention,
                         testing::Range(first_gpu_seed, first_gpu_seed + seed_count(30) / 5));

}  // namespace
}  // namespace plait::test
