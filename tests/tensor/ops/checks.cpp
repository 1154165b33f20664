#include "tensor/ops/checks.hpp"

#include <gmock/gmock.h>
#include <plait/error.hpp>
#include <plait/transforms.hpp>

#include <algorithm>
#include <cmath>
#include <numeric>

namespace plait::test {
namespace {

void expect_near(const std::vector<double>& actual, const std::vector<double>& expected,
                 double tolerance = 1e-11) {
  EXPECT_THAT(actual, testing::Pointwise(testing::DoubleNear(tolerance), expected));
}

/// `actual` may have its axes in another order.
void expect_same(const Tensor& actual, const Tensor& expected, double tolerance = 1e-11) {
  const Tensor ordered = permute(actual, expected.axes());
  EXPECT_EQ(ordered.shape(), expected.shape());
  expect_near(doubles(ordered), doubles(expected), tolerance);
}

std::vector<double> expected_values(const TensorCase& test) {
  std::vector<Point::Input> inputs;
  for (const Tensor& x : test.inputs) inputs.push_back({x.shape(), doubles(x)});
  return Point(inputs).each(test.result, test.expected);
}

Tensors with_input(Tensors inputs, std::size_t index, const Tensor& x) {
  inputs[index] = x;
  return inputs;
}

/// The derivative of `f` at `x` along `direction`.
Tensor central_difference(const std::function<Tensor(const Tensor&)>& f, const Tensor& x,
                          const Tensor& direction) {
  constexpr double step = 1e-6;
  return (f(x + direction * step) - f(x - direction * step)) / (2 * step);
}

}  // namespace

double Point::operator[](std::size_t input) const {
  const double value = read_or(input, NAN);
  EXPECT_FALSE(std::isnan(value)) << "the formula reads outside input " << input;
  return value;
}

double Point::read_or(std::size_t input, double fill) const {
  const auto& [shape, values] = inputs_->at(input);
  std::int64_t offset = 0;
  for (const Dim& dim : shape) {
    const int position = (*this)(*dim.axis);
    if (position < 0 || position >= dim.extent.value()) return fill;
    offset = offset * dim.extent.value() + position;
  }
  return values[offset];
}

Point Point::with(Axis axis, double position) const {
  Point moved = *this;
  moved.positions_[axis.name()] = static_cast<int>(position);
  return moved;
}

std::vector<double> Point::each(const Shape& axes, const Formula& f) const {
  if (axes.size() == 0) return {f(*this)};
  const Shape rest = std::vector<Dim>(axes.begin() + 1, axes.end());
  std::vector<double> values;
  for (int position = 0; position < axes[0].extent.value(); ++position) {
    std::ranges::copy(with(*axes[0].axis, position).each(rest, f), std::back_inserter(values));
  }
  return values;
}

double Point::sum(const Shape& axes, const Formula& f) const {
  const std::vector<double> values = each(axes, f);
  return std::accumulate(values.begin(), values.end(), 0.0);
}

double Point::max(const Shape& axes, const Formula& f) const {
  return std::ranges::max(each(axes, f));
}

Tensor varied(const Shape& shape, double low, double high, Where where) {
  // The fractions of the multiples of an irrational number never repeat, and stay well apart.
  std::int64_t count = 1009 * where.line() + 101 * where.column();
  std::int64_t size = 1;
  for (const Dim& dim : shape) size *= dim.extent.value();
  std::vector<double> values(size);
  for (double& value : values) {
    value = low + (high - low) * std::fmod(static_cast<double>(++count) * std::sqrt(2.0), 1.0);
  }
  return Tensor::from(values, shape);
}

std::vector<double> doubles(const Tensor& x) {
  return (x.dtype() == DType::f64 ? x : cast(x, DType::f64)).to_vector<double>();
}

void expect_formula_in_both_forms(const TensorCase& test) {
  const OnDevice device(Device::reference);
  const Tensor by_name = test.by_name(test.inputs);
  ASSERT_EQ(by_name.shape(), test.result);
  const std::vector<double> expected = expected_values(test);
  expect_near(doubles(by_name), expected);

  Tensors plain;
  for (const Tensor& x : test.inputs) plain.push_back(positional(x, x.axes()));
  const Tensor by_position = test.by_position(plain);
  EXPECT_EQ(by_position.shape(), positional(by_name, by_name.axes()).shape());
  expect_near(doubles(by_position), expected);
}

void expect_formula_when_compiled_for_any_extents(const TensorCase& test) {
  const OnDevice device(Device::cpu);
  JitOptions options;
  for (const Tensor& x : test.inputs) {
    for (const Axis axis : x.axes()) {
      // A name stands for one extent in all the arguments, and a kernel has its input's names.
      const auto differs = [&](const Tensor& y) {
        return y.has(axis) && y.extent(axis) != x.extent(axis);
      };
      if (std::ranges::none_of(test.inputs, differs)) options.dynamic.push_back(axis);
    }
  }
  const auto as_f64 = [&](const Tensors& inputs) { return cast(test.by_name(inputs), DType::f64); };
  const Tensor result = jit(as_f64, options)(test.inputs);
  EXPECT_EQ(result.shape(), test.result);
  expect_near(doubles(result), expected_values(test));
}

void expect_no_change_from_permuted_inputs(const TensorCase& test) {
  const OnDevice device(Device::reference);
  const Tensor expected = test.by_name(test.inputs);
  for (std::size_t i = 0; i < test.inputs.size(); ++i) {
    std::vector<Axis> order = test.inputs[i].axes();
    // All the orders of three axes, and every fifth of more.
    const int step = order.size() > 3 ? 5 : 1;
    std::ranges::sort(order, {}, &Axis::name);
    int count = 0;
    do {
      if (count++ % step != 0 || order == test.inputs[i].axes()) continue;
      const Tensor permuted = permute(test.inputs[i], order);
      expect_same(test.by_name(with_input(test.inputs, i, permuted)), expected);
    } while (std::ranges::next_permutation(order, {}, &Axis::name).found);
  }
}

void expect_finite_differences(const TensorCase& test) {
  const OnDevice device(Device::reference);
  if (test.by_name(test.inputs).dtype() != DType::f64) return;
  const Tensor weights = varied(test.result);
  for (std::size_t i = 0; i < test.inputs.size(); ++i) {
    const Tensor& x = test.inputs[i];
    if (x.dtype() != DType::f64) continue;
    SCOPED_TRACE("input " + std::to_string(i));
    const auto f = [&](const Tensor& v) { return test.by_name(with_input(test.inputs, i, v)); };
    // The sine gives even a linear op a second derivative.
    const auto loss = [&](const Tensor& v) { return sum(sin(f(v)) * weights); };
    const Tensor direction = varied(x.shape());
    constexpr double tolerance = 1e-6;

    expect_same(jvp(f, x, direction).second, central_difference(f, x, direction), tolerance);
    const auto [gradient, curvature] = jvp(grad(loss), x, direction);
    EXPECT_EQ(gradient.shape(), x.shape());
    expect_same(sum(gradient * direction), central_difference(loss, x, direction), tolerance);
    expect_same(curvature, central_difference(grad(loss), x, direction), tolerance);
  }
}

void expect_vmap_to_match_a_loop(const TensorCase& test) {
  const OnDevice device(Device::reference);
  const Axis lane("lane");
  Tensors all;
  for (const Tensor& x : test.inputs) {
    const Tensor other = x.dtype() == DType::f64   ? x * varied(x.shape(), 0.5, 1)
                         : x.dtype() == DType::i64 ? x / 2
                                                   : x | true;
    all.push_back(concat({broadcast(x, {lane(1)}), broadcast(other, {lane(1)})}, lane));
  }
  evaluate(all);
  std::vector<Tensors> trials = {all};
  for (std::size_t i = 0; i < all.size() && all.size() > 1; ++i) {
    trials.push_back(with_input(test.inputs, i, all[i]));
  }
  for (const Tensors& inputs : trials) {
    Tensors looped;
    for (const int position : {0, 1}) {
      const auto pick = [&](const Tensor& x) {
        return x.has(lane) ? gather(x, position, lane) : x;
      };
      looped.push_back(broadcast(test.by_name(map_tensors(pick, inputs)), {lane(1)}));
    }
    expect_same(vmap(test.by_name, lane)(inputs), concat(looped, lane));
  }
}

void expect_mistake(const std::function<void()>& mistake, std::string_view message, Where where) {
  const std::string_view path = where.file_name();
  const std::string start = std::string(path.substr(path.rfind('/') + 1)) + ":" +
                            std::to_string(where.line()) + ": " + std::string(message);
  try {
    mistake();
    ADD_FAILURE() << "nothing threw " << start;
  } catch (const Error& error) {
    // A message may go on in a second, indented line.
    std::string text = error.what();
    const std::size_t end = text.find('\n');
    if (end != std::string::npos) text.replace(end, text.find_first_not_of("\n ", end) - end, " ");
    EXPECT_THAT(text, testing::StartsWith(start));
  }
}

}  // namespace plait::test
