#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <plait/plait.hpp>

#include <string>
#include <vector>

namespace plait::tensor_test {

inline constexpr Axis batch{"batch"};
inline constexpr Axis pixel{"pixel"};

using Floats = std::vector<float>;

inline Tensor scalar(float value) { return Tensor::from<float>({value}, {}); }
inline Tensor pixels(const Floats& values) { return Tensor::from(values, {pixel(values.size())}); }
inline Floats floats(const Tensor& x) { return x.to_vector<float>(); }

/// `count` rows of {1, 2}.
inline Tensor rows(std::size_t count) {
  Floats values;
  for (std::size_t i = 0; i < 2 * count; ++i) values.push_back(i % 2 == 0 ? 1 : 2);
  return Tensor::from(values, {batch(count), pixel(2)});
}

/// The message of the `Error` that `f` throws.
template <class F>
std::string error_of(const F& f) {
  try {
    f();
  } catch (const Error& error) {
    return error.what();
  }
  return "nothing was thrown";
}

/// Runs tensors on one device for the length of a test.
template <Device device>
class On : public testing::Test {
 protected:
  void SetUp() override { set_tensor_options({.device = device}); }
  void TearDown() override { set_tensor_options({}); }

  /// Since the start of the test, or the last call.
  std::int64_t new_compilations() {
    const std::int64_t now = compilation_count();
    return now - std::exchange(compilations_, now);
  }

 private:
  std::int64_t compilations_ = compilation_count();
};

}  // namespace plait::tensor_test
