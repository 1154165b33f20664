#include "tensor/ops/op_table.hpp"

#include <algorithm>
#include <cmath>

namespace plait::test {
namespace {

using Cases = std::vector<TensorCase>;
using In = const Tensors&;
using At = const Point&;

const Axis i{"i"}, j{"j"};
const Axis n{"n"}, h{"h"}, w{"w"}, f{"f"};

Tensor indices(const std::vector<std::int64_t>& values, const Shape& shape) {
  return Tensor::from(values, shape);
}

double first(At p) { return p[0]; }
double exp_first(At p) { return std::exp(p[0]); }

Cases unary_cases() {
  Cases cases;
  const auto add = [&](const char* name, Tensor (*op)(const Tensor&, Where),
                       double (*formula)(double), double low = -1) {
    const auto apply = [=](In x) { return op(x[0], Where::current()); };
    cases.push_back({name, {varied({a(2), b(3)}, low, 1)}, apply, apply, {a(2), b(3)}, [=](At p) {
                       return formula(p[0]);
                     }});
  };
  add("neg", [](const Tensor& x, Where) { return -x; }, [](double x) { return -x; });
  add("abs", abs, std::abs);
  add("relu", relu, [](double x) { return std::max(x, 0.0); });
  add("sin", sin, std::sin);
  add("cos", cos, std::cos);
  add("tan", tan, std::tan);
  add("log", log, std::log, 0.3);
  add("exp", exp, std::exp);
  add("tanh", tanh, std::tanh);
  add("sqrt", sqrt, std::sqrt, 0.3);
  add("reciprocal", reciprocal, [](double x) { return 1 / x; }, 0.3);
  add("erf", erf, std::erf);
  add("sigmoid", sigmoid, [](double x) { return 1 / (1 + std::exp(-x)); });
  add("gelu", gelu, [](double x) { return x * std::erfc(-x / std::sqrt(2.0)) / 2; });
  add(
      "cast", [](const Tensor& x, Where) { return cast(x * 9, DType::i32); },
      [](double x) { return std::trunc(x * 9); });
  return cases;
}

Cases binary_cases() {
  Cases cases;
  const auto add = [&](const char* name, Tensor (*op)(const Operand&, const Operand&),
                       double (*formula)(double, double)) {
    cases.push_back({name,
                     {varied({a(2), b(3)}, 0.5, 2), varied({c(2), b(3)}, 0.5, 2)},
                     [=](In x) { return op(x[0], x[1]); },
                     [=](In x) { return op(broadcast(x[0], {1}), permute(x[1], {1, 0})); },
                     {a(2), b(3), c(2)},
                     [=](At p) { return formula(p[0], p[1]); }});
  };
  add("add", operator+, [](double x, double y) { return x + y; });
  add("sub", operator-, [](double x, double y) { return x - y; });
  add("mul", operator*, [](double x, double y) { return x * y; });
  add("div", operator/, [](double x, double y) { return x / y; });
  add("rem", operator%, std::fmod);
  add("pow", pow, std::pow);
  add("maximum", maximum, std::fmax);
  add("minimum", minimum, std::fmin);
  add("less", operator<, [](double x, double y) { return x < y ? 1.0 : 0.0; });
  cases.push_back(
      {"select",
       {Tensor::from<bool>({true, false, true}, {b(3)}), varied({a(2), b(3)}), varied({a(2)})},
       [](In x) { return select(x[0], x[1], x[2]); },
       [](In x) { return select(broadcast(x[0], {1}), permute(x[1], {1, 0}), x[2]); },
       {b(3), a(2)},
       [](At p) { return p[0] != 0 ? p[1] : p[2]; }});
  return cases;
}

Cases reduction_cases() {
  static const Shape outer = {a(2), c(2)};
  const Shape all = {a(2), b(3), c(2)};
  Cases cases;
  const auto add = [&](const char* name, const Shape& result,
                       const std::function<Tensor(const Tensor&, const Axes&)>& op,
                       const Point::Formula& formula) {
    cases.push_back({name,
                     {varied(all, 0.2, 2)},
                     [=](In x) { return op(x[0], {c, a}); },
                     [=](In x) { return op(x[0], {-1, 0}); },
                     result,
                     formula});
  };
  using X = const Tensor&;
  using Over = const Axes&;
  add(
      "sum", {b(3)}, [](X x, Over axes) { return sum(x, axes); },
      [](At p) { return p.sum(outer, first); });
  add(
      "mean", {b(3)}, [](X x, Over axes) { return mean(x, axes); },
      [](At p) { return p.sum(outer, first) / 4; });
  add(
      "max", {b(3)}, [](X x, Over axes) { return max(x, axes); },
      [](At p) { return p.max(outer, first); });
  add(
      "min", {b(3)}, [](X x, Over axes) { return min(x, axes); },
      [](At p) { return -p.max(outer, [](At q) { return -q[0]; }); });
  add(
      "prod", {b(3)}, [](X x, Over axes) { return prod(x, axes); },
      [](At p) { return std::exp(p.sum(outer, [](At q) { return std::log(q[0]); })); });
  add(
      "reduce", {b(3)}, [](X x, Over axes) { return reduce(x, axes, 1.7, Reducer::max); },
      [](At p) { return std::max(1.7, p.max(outer, first)); });
  add("sum_of_all", {}, [](X x, Over) { return sum(x); }, [=](At p) { return p.sum(all, first); });
  add(
      "argmax", {a(2), b(3)}, [](X x, Over axes) { return argmax(x, axes[0]); },
      [](At p) { return p.with(c, 1)[0] > p.with(c, 0)[0] ? 1 : 0; });
  add(
      "cumsum", all, [](X x, Over axes) { return cumsum(x, axes[1]); },
      [](At p) { return p.sum({a(p(a) + 1)}, first); });
  add(
      "softmax", all, [](X x, Over axes) { return softmax(x, axes); },
      [](At p) { return exp_first(p) / p.sum(outer, exp_first); });
  add(
      "log_softmax", all, [](X x, Over axes) { return log_softmax(x, axes); },
      [](At p) { return p[0] - std::log(p.sum(outer, exp_first)); });
  add(
      "layer_norm", all, [](X x, Over axes) { return layer_norm(x, axes, 0.01); },
      [](At p) {
        const double mean = p.sum(outer, first) / 4;
        const double variance = p.sum(outer, [&](At q) { return std::pow(q[0] - mean, 2); }) / 4;
        return (p[0] - mean) / std::sqrt(variance + 0.01);
      });
  cases.push_back({"sparse_cross_entropy",
                   {varied(all), indices({2, 0, 1, 2}, {c(2), a(2)})},
                   [](In x) { return sparse_cross_entropy(x[0], x[1], b); },
                   [](In x) { return sparse_cross_entropy(x[0], permute(x[1], {1, 0}), 1); },
                   outer,
                   [](At p) { return std::log(p.sum({b(3)}, exp_first)) - p.with(b, p[1])[0]; }});
  return cases;
}

Cases contraction_cases() {
  const auto over_b = [](At p) { return p.sum({b(3)}, [](At q) { return q[0] * q[1]; }); };
  return {
      {"contract_with_a_batch_axis",
       {varied({a(2), n(2), b(3)}), varied({n(2), b(3), c(4)})},
       [](In x) { return contract(x[0], x[1], b); },
       [](In x) { return matmul(permute(x[0], {1, 0, 2}), x[1]); },
       {n(2), a(2), c(4)},
       over_b},
      {"contract_over_two_axes",
       {varied({b(3), c(2), a(2)}), varied({b(3), c(2)})},
       [](In x) { return contract(x[0], x[1], {c, b}); },
       [](In x) { return contract(x[0], x[1], {1, 0}); },
       {a(2)},
       [](At p) { return p.sum({b(3), c(2)}, [](At q) { return q[0] * q[1]; }); }},
      {"contract_over_a_pair",
       {varied({a(2), b(3)}), varied({i(3), b(2)})},
       [](In x) { return contract(x[0], x[1], b, i); },
       [](In x) { return contract(x[0], x[1], 1, 0); },
       {a(2), b(2)},
       [](At p) { return p.sum({i(3)}, [](At q) { return q.with(b, q(i))[0] * q[1]; }); }},
      {"matmul",
       {varied({a(2), b(3)}), varied({b(3), c(4)})},
       [](In x) { return matmul(x[0], x[1]); },
       [](In x) { return matmul(x[0], x[1]); },
       {a(2), c(4)},
       over_b},
  };
}

Cases indexing_cases() {
  const auto gathered = [](At p) { return p.with(b, std::fmod(p[1] + 3, 3))[0]; };
  const auto scattered = [](const Shape& fresh) {
    return [=](At p) {
      return p[0] + p.sum(fresh, [](At q) { return std::fmod(q[1] + 3, 3) == q(b) ? q[2] : 0; });
    };
  };
  // Positional indices have no batch axes, so the batch is made part of each index.
  const auto flat = [](const Tensor& places) {
    return select(places < 0, places + 3, places) + broadcast(iota(2) * 3, {1});
  };
  const Tensor plain = indices({2, -1, 0, 2}, {i(2), j(2)});
  const Tensor batched = indices({2, -1, 0, 1, 1, -3, 2, 0}, {a(2), i(4)});
  return {
      {"gather",
       {varied({a(2), b(3), c(2)}), plain},
       [](In x) { return gather(x[0], x[1], b); },
       [](In x) { return gather(x[0], x[1], 1); },
       {a(2), i(2), j(2), c(2)},
       gathered},
      {"gather_with_a_batch_axis",
       {varied({a(2), b(3), c(2)}), batched},
       [](In x) { return gather(x[0], x[1], b); },
       [=](In x) { return gather(merge(x[0], {0, 1}), flat(x[1]), 0); },
       {a(2), i(4), c(2)},
       gathered},
      {"gather_one_for_each_of_a_batch",
       {varied({b(3), a(2)}), indices({2, 0}, {a(2)})},
       [](In x) { return gather(x[0], x[1], b); },
       [](In x) { return gather(merge(x[0], {1, 0}), x[1] + iota(2) * 3, 0); },
       {a(2)},
       gathered},
      {"gather_by_indices_with_the_axis_own_name",
       {varied({a(2), b(3)}), indices({2, 0, 0, 1}, {b(4)})},
       [](In x) { return gather(x[0], x[1], b); },
       [](In x) { return gather(x[0], x[1], -1); },
       {a(2), b(4)},
       gathered},
      {"scatter_add",
       {varied({a(2), b(3)}), plain, varied({a(2), i(2), j(2)})},
       [](In x) { return scatter_add(x[0], x[1], x[2], b); },
       [](In x) { return scatter_add(x[0], x[1], x[2], 1); },
       {a(2), b(3)},
       scattered({i(2), j(2)})},
      {"scatter",
       {varied({a(2), b(3)}), indices({2, 0, -1}, {i(3)}), varied({a(2), i(3)})},
       [](In x) { return scatter(x[0], x[1], x[2], b); },
       [](In x) { return scatter(x[0], x[1], x[2], 1); },
       {a(2), b(3)},
       [](At p) {
         double value = p[0];
         for (int k = 0; k < 3; ++k) {
           if (std::fmod(p.with(i, k)[1] + 3, 3) == p(b)) value = p.with(i, k)[2];
         }
         return value;
       }},
      {"scatter_add_with_a_batch_axis",
       {varied({a(2), b(3)}), batched, varied({a(2), i(4)})},
       [](In x) { return scatter_add(x[0], x[1], x[2], b); },
       [=](In x) {
         return split(scatter_add(merge(x[0], {0, 1}), flat(x[1]), x[2], 0), 0, {2, 3});
       },
       {a(2), b(3)},
       scattered({i(4)})},
  };
}

Cases movement_cases() {
  const Tensor block = varied({a(2), b(6), c(3)});
  return {
      {"rename",
       {block},
       [](In x) { return rename(x[0], {{a, b}, {b, a}}); },
       [](In x) { return x[0]; },
       {b(2), a(6), c(3)},
       [](At p) { return p.with(a, p(b)).with(b, p(a))[0]; }},
      {"split",
       {block},
       [](In x) { return split(x[0], b, {i(2), j(3)}); },
       [](In x) { return split(x[0], 1, {2, 3}); },
       {a(2), i(2), j(3), c(3)},
       [](At p) { return p.with(b, p(i) * 3 + p(j))[0]; }},
      {"merge",
       {block},
       [](In x) { return merge(x[0], {c, a}, d); },
       [](In x) { return merge(x[0], {2, 0}); },
       {d(6), b(6)},
       [](At p) { return p.with(c, std::floor(p(d) / 2.0)).with(a, p(d) % 2)[0]; }},
      {"reshape",
       {block},
       [](In x) { return reshape(x[0], {a, b}, {i(3), j(4)}); },
       [](In x) { return reshape(x[0], {3, 4, 3}); },
       {i(3), j(4), c(3)},
       [](At p) {
         const auto [row, column] = std::div(p(i) * 4 + p(j), 6);
         return p.with(a, row).with(b, column)[0];
       }},
      {"broadcast",
       {varied({a(2), b(3)})},
       [](In x) { return broadcast(x[0], {c(2), d(1)}); },
       [](In x) { return broadcast(x[0], {2, 1}); },
       {a(2), b(3), c(2), d(1)},
       first},
      {"expand",
       {varied({a(1), b(3)})},
       [](In x) { return expand(x[0], {c(2), a(4), b(3)}); },
       [](In x) { return expand(x[0], {2, 4, 3}); },
       {c(2), a(4), b(3)},
       [](At p) { return p.with(a, 0)[0]; }},
      {"permute",
       {block},
       [](In x) { return permute(x[0], {c, a, b}); },
       [](In x) { return permute(x[0], {2, 0, 1}); },
       {c(3), a(2), b(6)},
       first},
      {"pad_with_zero",
       {block},
       [](In x) { return pad(x[0], {{c, 1, 2}, {b, -2, -1}}); },
       [](In x) { return pad(x[0], {{2, 1, 2}, {1, -2, -1}}); },
       {a(2), b(3), c(6)},
       [](At p) { return p.with(c, p(c) - 1).with(b, p(b) + 2).read_or(0, 0); }},
      {"pad_with_a_value",
       {block, varied({})},
       [](In x) { return pad(x[0], {{a, 0, 1}}, x[1]); },
       [](In x) { return pad(x[0], {{0, 0, 1}}, x[1]); },
       {a(3), b(6), c(3)},
       [](At p) { return p.read_or(0, p[1]); }},
      {"slice",
       {block},
       [](In x) { return slice(x[0], b, 1, -1, 3); },
       [](In x) { return slice(x[0], 1, 1, -1, 3); },
       {a(2), b(2), c(3)},
       [](At p) { return p.with(b, 1 + 3 * p(b))[0]; }},
      {"slice_backwards",
       {block},
       [](In x) { return slice(x[0], b, -1, -99, -2); },
       [](In x) { return slice(x[0], -2, -1, -99, -2); },
       {a(2), b(3), c(3)},
       [](At p) { return p.with(b, 5 - 2 * p(b))[0]; }},
      {"concat",
       {varied({a(2), b(3)}), varied({b(2), a(2)})},
       [](In x) { return concat(x, b); },
       [](In x) { return concat({x[0], permute(x[1], {1, 0})}, 1); },
       {a(2), b(5)},
       [](At p) { return p(b) < 3 ? p[0] : p.with(b, p(b) - 3)[1]; }},
  };
}

Cases convolution_cases() {
  static const ConvOptions strided = {.stride = {2, 1}, .padding = {1, 0}, .dilation = {1, 2}};
  static const ConvOptions grouped = {.padding = 2, .padding_after = 0, .groups = 2};
  static const ConvOptions spread = {.stride = 2, .padding = 1, .groups = 2, .output_padding = 1};
  return {
      {"conv",
       {varied({n(2), c(2), h(4), w(4)}), varied({f(3), c(2), h(3), w(2)})},
       [](In x) { return conv(x[0], x[1], {h, w}, c, strided); },
       [](In x) { return conv(x[0], x[1], strided); },
       {n(2), f(3), h(2), w(2)},
       [](At p) {
         return p.sum({c(2), h(3), w(2)}, [&](At k) {
           return k[1] * k.with(h, 2 * p(h) + k(h) - 1).with(w, p(w) + 2 * k(w)).read_or(0, 0);
         });
       }},
      {"conv_in_groups_with_no_batch_axis",
       {varied({w(4), c(4)}), varied({w(3), c(2), f(2)})},
       [](In x) { return conv(x[0], x[1], w, c, grouped); },
       [](In x) { return conv(x[0], x[1], 0, 1, grouped); },
       {w(4), f(2)},
       [](At p) {
         return p.sum({c(2), w(3)}, [&](At k) {
           return k[1] * k.with(w, p(w) + k(w) - 2).with(c, 2 * p(f) + k(c)).read_or(0, 0);
         });
       }},
      {"conv_in_three_axes",
       {varied({n(1), c(1), d(3), h(2), w(2)}), varied({f(2), c(1), d(2), h(1), w(2)})},
       [](In x) { return conv(x[0], x[1], {d, h, w}, c); },
       [](In x) { return conv(x[0], x[1]); },
       {n(1), f(2), d(2), h(2), w(1)},
       [](At p) {
         return p.sum({c(1), d(2), h(1), w(2)},
                      [&](At k) { return k[1] * k.with(d, p(d) + k(d)).with(h, p(h))[0]; });
       }},
      {"conv_transpose",
       {varied({n(2), c(4), w(3)}), varied({c(4), f(3), w(2)})},
       [](In x) { return conv_transpose(x[0], x[1], w, c, spread); },
       [](In x) { return conv_transpose(x[0], x[1], spread); },
       {n(2), f(6), w(5)},
       [](At p) {
         const int group = p(f) / 3;
         return p.sum({i(2), w(3)}, [&](At q) {
           const Point source = q.with(c, 2 * group + q(i));
           return source[0] * source.with(f, p(f) % 3).with(w, p(w) + 1 - 2 * q(w)).read_or(1, 0);
         });
       }},
  };
}

Cases pool_cases() {
  static const PoolOptions padded = {.kernel = 3, .stride = 2, .padding = 1};
  static const PoolOptions uncounted = {.kernel = 2, .padding = 1, .count_padding = false};
  static const auto tap = [](At q, double fill) {
    return q.with(h, 2 * q(h) + q(i) - 1).with(w, 2 * q(w) + q(j) - 1).read_or(0, fill);
  };
  const Tensor image = varied({n(1), c(2), h(4), w(3)});
  return {
      {"max_pool",
       {image},
       [](In x) { return max_pool(x[0], {h, w}, padded); },
       [](In x) { return max_pool(x[0], padded); },
       {n(1), c(2), h(2), w(2)},
       [](At p) { return p.max({i(3), j(3)}, [](At q) { return tap(q, -9); }); }},
      {"average_pool",
       {image},
       [](In x) { return average_pool(x[0], {h, w}, padded); },
       [](In x) { return average_pool(x[0], padded); },
       {n(1), c(2), h(2), w(2)},
       [](At p) { return p.sum({i(3), j(3)}, [](At q) { return tap(q, 0); }) / 9; }},
      {"average_pool_that_skips_the_padding",
       {varied({w(3)})},
       [](In x) { return average_pool(x[0], w, uncounted); },
       [](In x) { return average_pool(x[0], 0, uncounted); },
       {w(2)},
       [](At p) { return p(w) == 0 ? p[0] : (p.with(w, 1)[0] + p.with(w, 2)[0]) / 2; }},
  };
}

/// The mean of `value` over `keys`, weighted by the exponentials of `score`.
double attend(At p, const Dim& keys, const Point::Formula& score, const Point::Formula& value) {
  return p.sum({keys}, [&](At q) { return std::exp(score(q)) * value(q); }) /
         p.sum({keys}, [&](At q) { return std::exp(score(q)); });
}

Cases attention_cases() {
  static const auto dot = [](At p) { return p.sum({w(2)}, [](At q) { return q[0] * q[1]; }); };
  static const auto third = [](At p) { return p[2]; };
  const Shape sequence = {n(2), i(3), w(2)};
  return {
      {"causal_self_attention",
       {varied(sequence), varied(sequence), varied(sequence)},
       [](In x) { return attention(x[0], x[1], x[2], i, i, w, {.causal = true}); },
       [](In x) { return attention(x[0], x[1], x[2], {.causal = true}); },
       sequence,
       [](At p) {
         const auto score = [&](At key) {
           return key.sum({w(2)}, [&](At q) { return q.with(i, p(i))[0] * q[1]; }) / std::sqrt(2);
         };
         return attend(p, i(p(i) + 1), score, third);
       }},
      {"attention_with_shared_keys_and_a_bias",
       {varied(sequence), varied({j(4), w(2)}), varied({j(4), f(3)}), varied({i(3), j(4)})},
       [](In x) { return attention(x[0], x[1], x[2], i, j, w, {.mask = x[3], .scale = 0.5}); },
       [](In x) { return attention(x[0], x[1], x[2], {.mask = x[3], .scale = 0.5}); },
       {n(2), i(3), f(3)},
       [](At p) { return attend(p, j(4), [](At q) { return dot(q) * 0.5 + q[3]; }, third); }},
      {"attention_with_a_mask",
       {varied(sequence), varied({n(2), j(2), w(2)}), varied({n(2), j(2), w(3)}),
        Tensor::from<bool>({true, true, false, true}, {n(2), j(2)})},
       [](In x) { return attention(x[0], x[1], x[2], i, j, w, {.mask = x[3], .scale = 1}); },
       [](In x) {
         return attention(x[0], x[1], x[2], {.mask = reshape(x[3], {2, 1, 2}), .scale = 1});
       },
       {n(2), i(3), w(3)},
       [](At p) { return attend(p, j(2), [](At q) { return dot(q) + std::log(q[3]); }, third); }},
  };
}

}  // namespace

Cases tensor_op_cases() {
  Cases all;
  for (const Cases& family :
       {unary_cases(), binary_cases(), reduction_cases(), contraction_cases(), indexing_cases(),
        movement_cases(), convolution_cases(), pool_cases(), attention_cases(), topic_op_cases()}) {
    all.insert(all.end(), family.begin(), family.end());
  }
  return all;
}

}  // namespace plait::test
