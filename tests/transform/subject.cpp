#include "transform/subject.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

#include "transform/autodiff/differentiate.hpp"
#include "transform/vmap/vmap.hpp"

namespace plait::test {
namespace {

using namespace ir;
using Numbers = std::vector<double>;

Numbers numbers_of(const Array& array) {
  Numbers numbers(array.size());
  for (std::int64_t i = 0; i < array.size(); ++i) numbers[i] = element(array, i).to_double();
  return numbers;
}

double dot(const Arrays& a, const Arrays& b) {
  double sum = 0;
  for (std::size_t i = 0; i < a.size(); ++i) {
    EXPECT_EQ(a[i].shape(), b[i].shape());
    const Numbers left = numbers_of(a[i]);
    const Numbers right = numbers_of(b[i]);
    sum = std::inner_product(left.begin(), left.end(), right.begin(), sum);
  }
  return sum;
}

Arrays results_along(Subject subject, const Arrays& direction, double step) {
  auto along = direction.begin();
  for (const int i : subject.inputs()) {
    Array point = subject.arguments[i].copy();
    for (std::int64_t k = 0; k < point.size(); ++k) {
      const double value = element(point, k).to_double() + step * element(*along, k).to_double();
      set_element(point, k, Scalar::from_double(DType::f64, value));
    }
    subject.arguments[i] = point;
    ++along;
  }
  return subject.run();
}

Array stacked(const std::vector<Arrays>& lanes, std::size_t position) {
  const Array& first = lanes[0][position];
  Array all = Array::allocate(first.dtype(), joined({std::ssize(lanes)}, first.shape()));
  for (std::size_t i = 0; i < lanes.size() && all.size() > 0; ++i) {
    std::memcpy(static_cast<char*>(all.data()) + i * first.bytes(), lanes[i][position].data(),
                first.bytes());
  }
  return all;
}

/// `derived`, which `subject` was transformed into, with just the results that it added.
Subject derivative(const Subject& subject, const Function& derived, const Arrays& seeds) {
  verify(derived);
  const std::vector<Value> added(derived.results().begin() + std::ssize(subject.function.results()),
                                 derived.results().end());
  return {{derived.parameters(), added, derived.effects()}, joined(subject.arguments, seeds)};
}

}  // namespace

double largest(const Array& array) {
  double most = 0;
  for (const double number : numbers_of(array)) {
    if (std::isfinite(number)) most = std::max(most, std::abs(number));
  }
  return most;
}

Arrays samples_like(const Arrays& arrays, const Fill& fill, Random& random) {
  Arrays samples;
  for (const Array& array : arrays) {
    samples.push_back(sample(array.dtype(), array.shape(), fill, random));
  }
  return samples;
}

Subject forward_of(const Subject& subject, const Arrays& tangents) {
  return derivative(subject, transform::jvp(subject.function, subject.inputs()), tangents);
}

Subject reverse_of(const Subject& subject, const Arrays& cotangents) {
  const AxisList outputs = axis_range(0, static_cast<int>(cotangents.size()));
  return derivative(subject, transform::vjp(subject.function, subject.inputs(), outputs),
                    cotangents);
}

std::optional<Arrays> expect_tangents(const Subject& subject, const Arrays& direction) {
  constexpr double step = 1e-7;
  constexpr double tolerance = 1e-5;
  const Arrays ahead = results_along(subject, direction, step);
  const Arrays behind = results_along(subject, direction, -step);
  const Arrays tangents = forward_of(subject, direction).run();
  bool all_finite = true;
  for (std::size_t i = 0; i < tangents.size(); ++i) {
    if (!is_float(tangents[i].dtype())) continue;
    Array slopes = ahead[i].copy();
    for (std::int64_t k = 0; k < slopes.size(); ++k) {
      const double slope =
          (element(ahead[i], k).to_double() - element(behind[i], k).to_double()) / (2 * step);
      all_finite = all_finite && std::isfinite(slope);
      set_element(
          slopes, k,
          std::isfinite(slope) ? Scalar::from_double(DType::f64, slope) : element(tangents[i], k));
    }
    const double scale = 1 + largest(slopes) + largest(ahead[i]) / 100;
    EXPECT_EQ(difference(tangents[i], slopes, {.absolute = tolerance * scale}), "")
        << "forward\n"
        << to_string(subject.function);
  }
  return all_finite ? std::optional(tangents) : std::nullopt;
}

std::optional<Subject> expect_derivatives(const Subject& subject, Random& random) {
  const Arrays direction =
      samples_like(pick(subject.arguments, subject.inputs()), reals(-1, 1), random);
  const std::optional<Arrays> tangents = expect_tangents(subject, direction);
  if (!tangents) return std::nullopt;
  const Arrays cotangents = samples_like(*tangents, reals(-1, 1), random);
  Subject reverse = reverse_of(subject, cotangents);
  const double expected = dot(*tangents, cotangents);
  EXPECT_NEAR(dot(reverse.run(), direction), expected, 1e-9 * (1 + std::abs(expected)))
      << "reverse\n"
      << to_string(reverse.function);
  return reverse;
}

Subject expect_vmap_is_a_loop(const Function& function, const std::vector<Arrays>& lanes,
                              const AxisList& inputs, const Expr& extent) {
  Subject mapped = {transform::vmap(function, inputs, extent), lanes[0]};
  verify(mapped.function);
  for (const int i : inputs) mapped.arguments[i] = stacked(lanes, i);
  std::vector<Arrays> one_by_one;
  one_by_one.reserve(lanes.size());
  for (const Arrays& lane : lanes) one_by_one.push_back(reference::interpret(function, lane));
  const Arrays results = mapped.run();
  for (std::size_t i = 0; i < results.size(); ++i) {
    const Array expected = stacked(one_by_one, i);
    EXPECT_EQ(difference(results[i], expected, {.absolute = 1e-12 * largest(expected)}), "")
        << to_string(mapped.function);
  }
  return mapped;
}

}  // namespace plait::test
