// The cases of the ops in include/plait/ops/.

#include <plait/ops/arranging.hpp>
#include <plait/ops/math.hpp>
#include <plait/ops/networks.hpp>
#include <plait/ops/ranges.hpp>
#include <plait/ops/sorting.hpp>
#include <plait/ops/statistics.hpp>

#include <algorithm>
#include <cmath>

#include "tensor/ops/op_table.hpp"

namespace plait::test {
namespace {

using Cases = std::vector<TensorCase>;
using In = const Tensors&;
using At = const Point&;

double own(At p) { return p[0]; }

Tensor integers(const std::vector<std::int64_t>& values, const Shape& shape) {
  return Tensor::from(values, shape);
}

Cases math_cases() {
  Cases cases;
  const auto one = [&](const char* name, Tensor (*op)(const Tensor&, Where),
                       double (*formula)(double), double low = -3, double high = 3) {
    const auto apply = [=](In x) { return op(x[0], Where::current()); };
    cases.push_back({name, {varied({a(5)}, low, high)}, apply, apply, {a(5)}, [=](At p) {
                       return formula(p[0]);
                     }});
  };
  one("asin", asin, std::asin, -0.9, 0.9);
  one("acos", acos, std::acos, -0.9, 0.9);
  one("atan", atan, std::atan);
  one("sinh", sinh, std::sinh);
  one("cosh", cosh, std::cosh);
  one("asinh", asinh, std::asinh);
  one("acosh", acosh, std::acosh, 2.1, 5);
  one("atanh", atanh, std::atanh, -0.9, 0.9);
  one("expm1", expm1, std::expm1, -2, 2);
  one("log1p", log1p, std::log1p, -0.5);
  one("log2", log2, std::log2, 0.3);
  one("log10", log10, std::log10, 0.3);
  one("silu", silu, [](double x) { return x / (1 + std::exp(-x)); });
  one("softplus", softplus, [](double x) { return std::log(1 + std::exp(x)); });
  one("floor", floor, std::floor);
  one("ceil", ceil, std::ceil);
  one("trunc", trunc, std::trunc);
  one("round", round, std::nearbyint);
  one("sign", sign, [](double x) { return x < 0 ? -1.0 : 1.0; });
  one("square", square, [](double x) { return x * x; });
  one("signbit", signbit, [](double x) { return x < 0 ? 1.0 : 0.0; });

  const auto two = [&](const char* name, Tensor (*op)(const Operand&, const Operand&),
                       double (*formula)(double, double)) {
    cases.push_back({name,
                     {varied({a(4)}, -3, 3), Tensor::from<double>({-1.3, 0.7, 2.1}, {b(3)})},
                     [=](In x) { return op(x[0], x[1]); },
                     [=](In x) { return op(expand_dims(x[0], 1), x[1]); },
                     {a(4), b(3)},
                     [=](At p) { return formula(p[0], p[1]); }});
  };
  two("atan2", atan2, std::atan2);
  two("hypot", hypot, std::hypot);
  two("copysign", copysign, std::copysign);
  two("logaddexp", logaddexp,
      [](double x, double y) { return std::log(std::exp(x) + std::exp(y)); });
  two("floor_divide", floor_divide, [](double x, double y) { return std::floor(x / y); });
  two("remainder", remainder, [](double x, double y) { return x - std::floor(x / y) * y; });
  two(
      "clamp", [](const Operand& x, const Operand& y) { return clamp(x.to_tensor(), y, 2.5); },
      [](double x, double y) { return std::clamp(x, y, 2.5); });
  return cases;
}

/// The position on `b` of the element that has `rank` smaller ones.
double position_of_rank(At p, int rank) {
  const auto smaller = [](At q) {
    return q.sum({b(4)}, [&](At r) { return r[0] < q[0] ? 1 : 0; });
  };
  return p.sum({b(4)}, [&](At q) { return smaller(q) == rank ? q(b) : 0; });
}

double biased_variance(At p) {
  const double center = p.sum({b(4)}, own) / 4;
  return p.sum({b(4)}, [&](At q) { return std::pow(q[0] - center, 2); }) / 4;
}

/// Ops along `b` of [a: 2, b: 4, c: 2].
Cases axis_cases() {
  Cases cases;
  const auto add = [&](const char* name, const Shape& result,
                       const std::function<Tensor(const Tensor&, AxisRef)>& op,
                       const Point::Formula& formula) {
    cases.push_back({name,
                     {varied({a(2), b(4), c(2)})},
                     [=](In x) { return op(x[0], b); },
                     [=](In x) { return op(x[0], -2); },
                     result,
                     formula});
  };
  using X = const Tensor&;
  const Shape reduced = {a(2), c(2)};
  const auto resized = [](int extent) { return Shape{a(2), b(extent), c(2)}; };
  const auto positives = [](At p) { return p.sum({b(4)}, [](At q) { return q[0] > 0 ? 1 : 0; }); };
  const auto ranked = [](At p, int rank) { return p.with(b, position_of_rank(p, rank))[0]; };
  // clang-format off
  add("var", reduced, [](X x, AxisRef axis) { return var(x, axis); }, biased_variance);
  add("stddev", reduced, [](X x, AxisRef axis) { return stddev(x, axis, 1); },
      [](At p) { return std::sqrt(biased_variance(p) * 4 / 3); });
  add("logsumexp", reduced, [](X x, AxisRef axis) { return logsumexp(x, axis); },
      [](At p) { return std::log(p.sum({b(4)}, [](At q) { return std::exp(q[0]); })); });
  add("all", reduced, [](X x, AxisRef axis) { return all_of(x > -0.8, axis); },
      [](At p) { return p.max({b(4)}, [](At q) { return -q[0]; }) < 0.8 ? 1 : 0; });
  add("any", reduced, [](X x, AxisRef axis) { return any_of(x > 0.8, axis); },
      [](At p) { return p.max({b(4)}, own) > 0.8 ? 1 : 0; });
  add("count_nonzero", reduced, [](X x, AxisRef axis) { return count_nonzero(relu(x), axis); },
      positives);
  add("argmin", reduced, [](X x, AxisRef axis) { return argmin(x, axis); },
      [](At p) { return position_of_rank(p, 0); });
  add("cumprod", resized(4), [](X x, AxisRef axis) { return cumprod(x + 2, axis); },
      [](At p) { return std::exp(p.sum({b(p(b) + 1)}, [](At q) { return std::log(q[0] + 2); })); });
  add("diff", resized(2), [](X x, AxisRef axis) { return diff(x, axis, 2); },
      [](At p) { return p.with(b, p(b) + 2)[0] - 2 * p.with(b, p(b) + 1)[0] + p[0]; });
  add("sort", resized(4), [](X x, AxisRef axis) { return sort(x, axis); },
      [=](At p) { return ranked(p, p(b)); });
  add("argsort", resized(4),
      [](X x, AxisRef axis) { return argsort(x, axis, SortOrder::descending); },
      [](At p) { return position_of_rank(p, 3 - p(b)); });
  add("top_k", resized(2), [](X x, AxisRef axis) { return top_k(x, 2, axis).values; },
      [=](At p) { return ranked(p, 3 - p(b)); });
  add("flip", resized(4), [](X x, AxisRef axis) { return flip(x, axis); },
      [](At p) { return p.with(b, 3 - p(b))[0]; });
  add("roll", resized(4), [](X x, AxisRef axis) { return roll(x, -5, axis); },
      [](At p) { return p.with(b, (p(b) + 5) % 4)[0]; });
  add("tile", resized(8), [](X x, AxisRef axis) { return tile(x, 2, axis); },
      [](At p) { return p.with(b, p(b) % 4)[0]; });
  add("repeat", resized(8), [](X x, AxisRef axis) { return repeat(x, 2, axis); },
      [](At p) { return p.with(b, std::floor(p(b) / 2.0))[0]; });
  add("read_slice_at_a_number", reduced,
      [](X x, AxisRef axis) { return squeeze(read_slice(x, 2, 1, axis), axis); },
      [](At p) { return p.with(b, 2)[0]; });
  add("rms_norm", resized(4), [](X x, AxisRef axis) { return rms_norm(x, axis, 0.1); },
      [](At p) { return p[0] / std::sqrt(p.sum({b(4)}, [](At q) { return q[0] * q[0]; }) / 4 + 0.1); });
  add("interpolate", resized(7),
      [](X x, AxisRef axis) { return interpolate(x, axis, 7, {.align_corners = true}); },
      [](At p) { return (p.with(b, p(b) / 2.0)[0] + p.with(b, (p(b) + 1) / 2.0)[0]) / 2; });
  add("interpolate_nearest", resized(3),
      [](X x, AxisRef axis) { return interpolate(x, axis, 3, {.mode = Interpolation::nearest}); },
      [](At p) { return p.with(b, p(b) * 4 / 3.0)[0]; });
  // clang-format on
  return cases;
}

/// The feature `b` of 4, turned with its `partner` by the angle of `pair`.
double turned(At p, int partner, int pair) {
  const double angle = p[1] / std::pow(100, pair / 2.0);
  const double crossed = p.with(b, partner)[0] * std::sin(angle);
  return p[0] * std::cos(angle) + (partner > p(b) ? -crossed : crossed);
}

Cases position_cases() {
  static const RotaryOptions halves = {.base = 100};
  static const RotaryOptions neighbours = {.base = 100, .interleaved = true, .rotated = 4};
  const Tensor matrix = varied({a(2), b(3)});
  return {
      {"rotary",
       {varied({a(2), b(4), c(3)}), integers({0, 7, 2}, {c(3)})},
       [](In x) { return rotary(x[0], x[1], b, halves); },
       [](In x) { return rotary(x[0], x[1], 1, halves); },
       {a(2), b(4), c(3)},
       [](At p) { return turned(p, (p(b) + 2) % 4, p(b) % 2); }},
      {"rotary_of_some_neighbours",
       {varied({a(2), b(5)}), varied({a(2)}, 0, 5)},
       [](In x) { return rotary(x[0], x[1], b, neighbours); },
       [](In x) { return rotary(x[0], x[1], -1, neighbours); },
       {a(2), b(5)},
       [](At p) { return p(b) == 4 ? p[0] : turned(p, p(b) ^ 1, p(b) / 2); }},
      {"read_slice",
       {varied({a(2), b(5)}), integers({3}, {})},
       [](In x) { return read_slice(x[0], x[1], 2, b); },
       [](In x) { return read_slice(x[0], x[1], 2, 1); },
       {a(2), b(2)},
       [](At p) { return p.with(b, p(b) + p[1])[0]; }},
      {"read_slice_for_each_example",
       {varied({a(2), b(5)}), integers({3, 1}, {a(2)})},
       [](In x) { return read_slice(permute(x[0], {a, b}), x[1], 2, b); },
       [](In x) { return read_slice(x[0], x[1], 2, 1); },
       {a(2), b(2)},
       [](At p) { return p.with(b, p(b) + p[1])[0]; }},
      {"take_along_axis",
       {matrix, integers({2, 0, 1, 1}, {a(2), b(2)})},
       [](In x) { return take_along_axis(x[0], x[1], b); },
       [](In x) { return take_along_axis(x[0], x[1], 1); },
       {a(2), b(2)},
       [](At p) { return p.with(b, p[1])[0]; }},
      {"gather_nd",
       {varied({a(2), b(3), c(4)}), integers({3, 0, 3}, {d(3)}), integers({1}, {})},
       [](In x) { return gather_nd(x[0], {x[1], x[2]}, {c, a}); },
       [](In x) { return gather_nd(x[0], {x[1], x[2]}, {2, 0}); },
       {d(3), b(3)},
       [](At p) { return p.with(c, p[1]).with(a, p[2])[0]; }},
  };
}

Cases joining_cases() {
  const Tensor matrix = varied({a(2), b(3)});
  return {
      {"stack_along",
       {matrix, varied({a(2), b(3)})},
       [](In x) { return stack_along(x, c); },
       [](In x) { return stack_along(x, 0); },
       {c(2), a(2), b(3)},
       [](At p) { return p[p(c)]; }},
      {"moveaxis",
       {varied({a(2), b(3), c(2)})},
       [](In x) { return moveaxis(x[0], {a, b}, {-1, 0}); },
       [](In x) { return moveaxis(x[0], {0, 1}, {-1, 0}); },
       {b(3), c(2), a(2)},
       own},
      {"split_with_an_inferred_extent",
       {varied({a(6)})},
       [](In x) { return split(x[0], a, {b(-1), c(2)}); },
       [](In x) { return reshape(x[0], {-1, 2}); },
       {b(3), c(2)},
       [](At p) { return p.with(a, 2 * p(b) + p(c))[0]; }},
      {"meshgrid",
       {varied({a(2)}), varied({b(3)})},
       [](In x) { return meshgrid(x)[1]; },
       [](In x) { return meshgrid(x)[1]; },
       {a(2), b(3)},
       [](At p) { return p[1]; }},
      {"tril",
       {matrix},
       [](In x) { return tril(x[0], a, b, 1); },
       [](In x) { return tril(x[0], 1); },
       {a(2), b(3)},
       [](At p) { return p(b) <= p(a) + 1 ? p[0] : 0; }},
      {"triu",
       {matrix},
       [](In x) { return triu(x[0], b, a); },
       [](In x) { return matrix_transpose(triu(matrix_transpose(x[0]))); },
       {a(2), b(3)},
       [](At p) { return p(a) >= p(b) ? p[0] : 0; }},
      {"one_hot",
       {integers({2, -1, 0, 3}, {a(4)})},
       [](In x) { return one_hot(x[0], b(3)); },
       [](In x) { return one_hot(x[0], 3); },
       {a(4), b(3)},
       [](At p) { return p[0] == p(b) ? 1 : 0; }},
      {"searchsorted",
       {integers({1, 3, 3, 8}, {a(4)}), integers({3, 9, 0, 4}, {b(4)})},
       [](In x) { return searchsorted(x[0], x[1], SearchSide::right); },
       [](In x) { return searchsorted(x[0], x[1], SearchSide::right); },
       {b(4)},
       [](At p) { return p.sum({a(4)}, [](At q) { return q[0] <= q[1] ? 1 : 0; }); }},
      {"vecdot",
       {varied({b(3)}), matrix},
       [](In x) { return vecdot(x[0], x[1], b); },
       [](In x) { return vecdot(x[0], x[1], -1); },
       {a(2)},
       [](At p) { return p.sum({b(3)}, [](At q) { return q[0] * q[1]; }); }},
      {"einsum",
       {matrix, varied({b(3), c(2)}), varied({c(2), d(3)})},
       [](In x) { return einsum(x, {d, a}); },
       [](In x) { return einsum("ab,bc,cd->da", x); },
       {d(3), a(2)},
       [](At p) { return p.sum({b(3), c(2)}, [](At q) { return q[0] * q[1] * q[2]; }); }},
  };
}

}  // namespace

Cases topic_op_cases() {
  Cases cases;
  for (const Cases& family : {math_cases(), axis_cases(), position_cases(), joining_cases()}) {
    cases.insert(cases.end(), family.begin(), family.end());
  }
  return cases;
}

}  // namespace plait::test
