#pragma once

// A network of two layers, each of which may be placed.

#include <gmock/gmock.h>
#include <plait/plait.hpp>

#include <cmath>

namespace plait::test {

struct SplitNetwork {
  static constexpr Axis batch{"batch"};
  static constexpr Axis pixel{"pixel"};
  static constexpr Axis hidden{"hidden"};
  static constexpr Axis classes{"classes"};
  using Weights = std::vector<Tensor>;

  Place first = {};
  Place second = {};

  static Tensor waves(const Shape& shape, float step) {
    std::vector<float> values(shape[0].extent.value() * shape[1].extent.value());
    for (std::size_t i = 0; i < values.size(); ++i)
      values[i] = std::sin(step * static_cast<float>(i));
    return Tensor::from(values, shape);
  }
  static Weights weights() {
    return {waves({pixel(6), hidden(9)}, 0.7F), waves({hidden(9), classes(4)}, 1.3F)};
  }
  static Tensor inputs(int rows) { return waves({batch(rows), pixel(6)}, 0.4F); }

  Tensor operator()(const Weights& w, const Tensor& x) const {
    const Tensor h =
        on(first, [&](const Tensor& in) { return tanh(contract(in, w[0], {pixel})); })(x);
    return on(second, [&](const Tensor& in) {
      return softmax(contract(in * in + in, w[1], {hidden}), classes);
    })(h);
  }

  /// The output, and then the gradients of a loss.
  [[nodiscard]] std::vector<Tensor> with_gradients(const Weights& w, const Tensor& x) const {
    const auto loss = [&](const Weights& v) { return sum(sin((*this)(v, x) * 3)); };
    std::vector<Tensor> results = grad(loss)(w);
    results.insert(results.begin(), (*this)(w, x));
    return results;
  }

  void expect_the_unsplit_results() const {
    const auto split = jit([&](const Weights& w, const Tensor& x) { return with_gradients(w, x); },
                           {.dynamic = {batch}});
    for (const int rows : {5, 1, 0}) {
      expect_near(split(weights(), inputs(rows)),
                  SplitNetwork().with_gradients(weights(), inputs(rows)));
    }
    expect_near(with_gradients(weights(), inputs(3)),
                SplitNetwork().with_gradients(weights(), inputs(3)));
  }

  static void expect_near(const std::vector<Tensor>& actual, const std::vector<Tensor>& expected) {
    ASSERT_EQ(actual.size(), expected.size());
    for (std::size_t i = 0; i < actual.size(); ++i) {
      EXPECT_THAT(actual[i].to_vector<float>(),
                  testing::Pointwise(testing::FloatNear(1e-5), expected[i].to_vector<float>()));
    }
  }
};

}  // namespace plait::test
