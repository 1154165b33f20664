#pragma once

// One description of an op or a layer drives all its checks.

#include <plait/ops.hpp>

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace plait::test {

using Tensors = std::vector<Tensor>;
using TensorFunction = std::function<Tensor(const Tensors&)>;

/// A position on each of some axes, for plain loops that say what a result should be.
class Point {
 public:
  struct Input {
    Shape shape;
    std::vector<double> values;
  };
  using Formula = std::function<double(const Point&)>;

  explicit Point(const std::vector<Input>& inputs) : inputs_(&inputs) {}

  /// The position on `axis`.
  int operator()(Axis axis) const { return positions_.at(axis.name()); }
  /// The element of an input here.
  double operator[](std::size_t input) const;
  /// The same, or `fill` if the point is outside the input.
  [[nodiscard]] double read_or(std::size_t input, double fill) const;
  [[nodiscard]] Point with(Axis axis, double position) const;

  /// `f` at each point of `axes` in row-major order, the other positions being these.
  [[nodiscard]] std::vector<double> each(const Shape& axes, const Formula& f) const;
  [[nodiscard]] double sum(const Shape& axes, const Formula& f) const;
  [[nodiscard]] double max(const Shape& axes, const Formula& f) const;

 private:
  const std::vector<Input>* inputs_;
  std::map<std::string_view, int> positions_;
};

struct TensorCase {
  std::string name;
  /// Named, and f64, i64 or bool.
  Tensors inputs;
  TensorFunction by_name;
  /// Gets the inputs without their names, and gives the same elements in the same order.
  TensorFunction by_position;
  Shape result;
  Point::Formula expected;
};

/// Distinct f64 values from `low` to `high`, which depend on the place of the call alone.
Tensor varied(const Shape& shape, double low = -1, double high = 1, Where where = Where::current());
std::vector<double> doubles(const Tensor& x);

// Each of these checks one case, with the interpreter unless it says otherwise.

void expect_formula_in_both_forms(const TensorCase& test);
void expect_formula_when_compiled_for_any_extents(const TensorCase& test);
void expect_no_change_from_permuted_inputs(const TensorCase& test);
/// Forward, reverse and second derivatives, against central differences.
void expect_finite_differences(const TensorCase& test);
void expect_vmap_to_match_a_loop(const TensorCase& test);

/// While it lives, tensors are computed on `device`.
class OnDevice {
 public:
  explicit OnDevice(Device device) { set_tensor_options({.device = device}); }
  OnDevice(const OnDevice&) = delete;
  OnDevice& operator=(const OnDevice&) = delete;
  ~OnDevice() { set_tensor_options(outer_); }

 private:
  CompileOptions outer_ = tensor_options();
};

/// `mistake` must throw an `Error` that starts with `where` and goes on with `message`.
void expect_mistake(const std::function<void()>& mistake, std::string_view message, Where where);

}  // namespace plait::test

/// A macro, so that the code and the check have one line number.
#define EXPECT_MISTAKE(code, message) \
  ::plait::test::expect_mistake([&] { (void)(code); }, message, ::plait::Where::current())
