#include "ir/windows.hpp"
#include "ops/attention.hpp"
#include "ops/layers/loss.hpp"
#include "ops/math/reduction.hpp"
#include "ops/random.hpp"
#include "support/op_cases/op_cases.hpp"
#include "transform/autodiff/differentiate.hpp"

namespace plait::test {
namespace {

using namespace ir;

void scatters(TrialBuilder& t, DType dtype) {
  const Expr rows = t.size(0) + 1;
  const Expr columns = t.size(1) + 1;
  const Expr count = t.size(2);
  const Value x = t.input(dtype, {rows, columns});
  const auto indices = [&](const Shape& shape, const Expr& extent) {
    return t.input(DType::i64, shape, integers(-extent, extent - 1));
  };
  t.result(scatter_add(x, indices({2, count}, rows), t.input(dtype, {2, count, columns}), 0));
  t.result(make(Scatter{1}, {x, indices({rows, count}, columns), t.input(dtype, {rows, count})}));
  if (dtype != DType::f32 && dtype != DType::f64) return;
  const Value updates = t.input(dtype, {count, columns});
  t.result(-make(Scatter{0}, {zeros(x.type()), indices(updates.shape(), rows), updates * updates}));
  t.result(scatter_add(x, indices({}, columns), scalar(dtype, 1), 1));
}

/// Sizes are as for `scatters`.
void scatter_kinds(TrialBuilder& t, DType dtype) {
  const Expr rows = t.size(0) + 1;
  const Shape shape = {t.size(2), t.size(1)};
  const Value x = t.input(dtype, {rows, t.size(1)}, spiked);
  const Value indices = t.input(DType::i32, shape, integers(-rows, rows - 1));
  const Value updates = t.input(dtype, shape, spiked);
  t.result(make(Scatter{0, std::nullopt}, {x, indices, updates}));
  for (const BinaryOp op : {BinaryOp::mul, BinaryOp::max, BinaryOp::min}) {
    if (row_of(op).takes(dtype)) t.result(make(Scatter{0, op}, {x, indices, updates}));
  }
}

/// Sizes: lines, the elements that are kept, and those beyond them.
void sorts(TrialBuilder& t, DType dtype) {
  const Expr count = t.size(1);
  const Expr length = count + t.size(2);
  const Value x = t.input(dtype, {t.size(0), length}, spiked);
  t.result(make(Gather{1}, {x, make(Sort{1, count, true}, {x})}));
  t.result(-make(Sort{0, length}, {t.input(dtype, {length, t.size(0)}, special)}));
}

void cumulations(TrialBuilder& t, DType dtype) {
  const Shape shape = {t.size(0), t.size(1)};
  const Value x = t.input(dtype, shape, spiked);
  const Value signs = t.input(dtype, shape, factors);
  for (const BinaryOp op : {BinaryOp::add, BinaryOp::mul, BinaryOp::max, BinaryOp::min}) {
    if (!row_of(op).takes(dtype)) continue;
    const Value& operand = op == BinaryOp::mul ? signs : x;
    t.result(cumulate(op, operand, 0, true));
    t.result(cumulate(op, operand, 1));
  }
}

void first_maxima(TrialBuilder& t, DType dtype) {
  const Value x = t.input(dtype, {t.size(0) + 1, t.size(1) + 1}, spiked);
  for (const int axis : {0, 1}) t.result(ops::argmax(x, axis));
}

void cross_entropies(TrialBuilder& t, DType dtype) {
  const Expr classes = t.size(1) + 1;
  const Value targets = t.input(DType::i32, {t.size(0), 2}, integers(0, classes - 1));
  const Value logits = t.input(dtype, {t.size(0), 2, classes}, reals(-5, 5));
  t.result(ops::sparse_cross_entropy(logits, targets, 2), within(dtype, 8, 16));
  t.result(ops::sparse_cross_entropy(permute(logits, {0, 2, 1}), targets, 1), within(dtype, 8, 16));
}

/// Sizes: batch, queries, keys beyond the queries.
void attentions(TrialBuilder& t, DType dtype) {
  const Expr keys = t.size(1) + t.size(2);
  const Value query = t.input(dtype, {t.size(0), t.size(1), 4});
  const Value key = t.input(dtype, {t.size(0), keys, 4});
  const Value value = t.input(dtype, {keys, 5}, reals(1, 2));
  const Value bias = t.input(dtype, {keys});
  t.result(ops::attention(query, key, value, {.causal = true}), within(dtype, 32));
  t.result(ops::attention(query, key, value, {.scale = 0.25, .mask = bias}), within(dtype, 32));
}

/// With every setting, and with its backward op. Sizes: batch, queries, keys beyond the queries.
void grouped_attentions(TrialBuilder& t, DType dtype) {
  const Expr keys = t.size(1) + t.size(2);
  const Value query = t.input(dtype, {t.size(0), 4, t.size(1), 2}, reals(-1, 1));
  const Value key = t.input(dtype, {t.size(0), 2, keys, 2}, reals(-1, 1));
  const Value value = t.input(dtype, {t.size(0), 2, keys, 3}, reals(1, 2));
  const ops::AttentionSettings settings = {
      .soft_cap = 2,
      .mask = t.input(dtype, {4, 1, keys}, reals(-1, 1)),
      .causal_offset = 0,
      .window_offset = -1,
      .query_starts = t.input(DType::i64, {t.size(0)}, integers(-1, 2)),
      .lengths = t.input(DType::i64, {t.size(0)}, integers(1, keys + 1)),
      .sinks = t.input(dtype, {4}, reals(-1, 1))};
  const Value y = ops::GroupedAttention(query, key, value, settings).result();
  t.result(y, {.absolute = dtype == DType::f32 ? 1e-5 : 2e-2});
  const Function both = transform::pull_back({{}, {y}}, {query}, {0}, {y});
  t.result(both.results().back(), {.absolute = dtype == DType::f32 ? 1e-5 : 5e-2});
}

void random_numbers(TrialBuilder& t, DType dtype) {
  const Value key = t.input(DType::u32, {2});
  const Shape shape = {t.size(0), t.size(1)};
  t.result(ops::uniform(key, {dtype, shape}));
  if (dtype != DType::f32) return;
  t.result(ops::normal(ops::derive_key(key, t.input(DType::i64, {})), {dtype, shape}),
           within(dtype, 16));
}

/// Windows that tile, overlap, leave gaps, hang over and crop.
std::vector<Window> strided_windows() {
  const WindowAxis tile = {.kernel = 2, .stride = 2};
  const WindowAxis overlapping = {.kernel = 3, .stride = 2, .before = 1, .after = 1};
  const WindowAxis sparse = {.kernel = 2, .stride = 3, .before = 1, .after = 1};
  const WindowAxis cropped = {.kernel = 3, .stride = 2, .before = -1, .after = 2};
  const WindowAxis dilated = {.kernel = 2, .stride = 2, .before = 1, .after = 1, .dilation = 2};
  return {{tile, tile}, {overlapping, sparse}, {cropped, dilated}};
}

Value small_image(TrialBuilder& t, DType dtype) {
  return t.input(dtype, {t.size(0), t.size(1) + 2, t.size(2) + 2, 4});
}

void transposed_convolutions(TrialBuilder& t, DType dtype) {
  const Value x = small_image(t, dtype);
  std::int64_t groups = 1;
  for (const Window& window : strided_windows()) {
    const Value weights = t.input(dtype, {window[0].kernel, window[1].kernel, 3, 4});
    const Shape extents = {input_extent(window[0], x.shape()[1]) + 1,
                           input_extent(window[1], x.shape()[2])};
    t.result(conv_transpose(x, weights, {window, groups}, extents));
    groups *= 2;
  }
}

void strided_pools(TrialBuilder& t, DType dtype) {
  const Value x = small_image(t, dtype);
  const Window whole = {{.kernel = x.shape()[1]}, {.kernel = x.shape()[2]}};
  for (const Window& window : joined(strided_windows(), {whole})) {
    for (const BinaryOp op : {BinaryOp::max, BinaryOp::add}) t.result(make(Pool{op, window}, {x}));
  }
}

/// The step's sign is known only at run time.
void run_time_steps(TrialBuilder& t, DType dtype) {
  t.result(slice(t.input(dtype, {7, 2}), 0, 3, 2, t.size(0) - 2));
}

}  // namespace

std::vector<OpCase> training_cases() {
  const std::vector<Sizes> tables = {{3, 19}, {1, 1}, {0, 2}, {2, 0}};
  const std::vector<Sizes> images = {{2, 3, 2}, {1, 0, 0}, {0, 1, 1}};
  return {
      {"scatter", number_dtypes(), {{4, 18, 11}, {0, 0, 3}, {2, 2, 0}}, scatters},
      {"scatter_kinds",
       {DType::f32, DType::boolean, DType::f16, DType::i8, DType::u64},
       {{4, 19, 11}, {0, 1, 3}, {2, 2, 0}},
       scatter_kinds},
      {"sort", every_dtype(), {{3, 6, 31}, {2, 1, 0}, {2, 0, 3}, {0, 2, 1}, {1, 0, 0}}, sorts},
      {"cumulate", every_dtype(), tables, cumulations},
      {"argmax", {DType::f32, DType::i8, DType::boolean}, tables, first_maxima},
      {"cross_entropy", {DType::f32, DType::bf16}, tables, cross_entropies},
      {"attention_masked", only_f32(), {{2, 3, 2}, {1, 1, 0}, {0, 2, 1}}, attentions},
      {"attention_grouped",
       {DType::f32, DType::bf16},
       {{2, 3, 1}, {1, 1, 0}, {0, 2, 1}, {1, 11, 2}},
       grouped_attentions},
      {"random", {DType::f32, DType::f64, DType::f16}, {{3, 19}, {0, 2}}, random_numbers},
      {"conv_transpose", only_f32(), images, transposed_convolutions},
      {"pool_strided", only_f32(), images, strided_pools},
      {"slice_run_time_step", only_f32(), {{0}, {2}, {5}}, run_time_steps},
  };
}

}  // namespace plait::test
