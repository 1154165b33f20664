#include "nn/update_rule.hpp"

#include <cmath>

#include "base/error.hpp"
#include "ir/build.hpp"

namespace plait::nn {
namespace {

using ir::Value;
using Values = std::vector<Value>;

/// What PyTorch adds to a norm before it divides by it.
constexpr double norm_epsilon = 1e-6;

template <class T>
concept AdamLike = std::same_as<T, Adam> || std::same_as<T, AdamW>;

Value operator*(double factor, const Value& x) { return ir::scalar(x.dtype(), factor) * x; }
Value one_minus(const Value& x) { return ir::scalar(x.dtype(), 1) - x; }
Value sqrt(const Value& x) { return unary(UnaryOp::sqrt, x); }

void require_in_range(std::string_view setting, double value, double limit = INFINITY) {
  if (value >= 0 && value < limit) return;
  fail("the optimizer's {} is {}, but must be in [0, {})", setting, value, limit);
}

/// No term is added for a decay of 0, which would make an infinite parameter NaN.
Value with_decay(const Value& gradient, double decay, const Value& parameter) {
  return decay == 0 ? gradient : gradient + decay * parameter;
}

int moments_of(const Sgd& sgd) {
  require_in_range("momentum", sgd.momentum);
  return sgd.momentum == 0 ? 0 : 1;
}

Values scalars_of(const Sgd& /*sgd*/, const Value& /*step*/, const Value& rate) {
  return {rate, ir::scalar(DType::f64, 0), ir::scalar(DType::f64, 1)};
}

Values apply(const Sgd& sgd, const Values& scalars, const Values& state, const Value& gradient) {
  const Value& rate = scalars[0];
  const Value& parameter = state[0];
  const Value slope = with_decay(gradient, sgd.weight_decay, parameter);
  if (sgd.momentum == 0) return {parameter - rate * slope};
  const Value velocity = sgd.momentum * state[1] + slope;
  return {parameter - rate * velocity, velocity};
}

int moments_of(const AdamLike auto& adam) {
  require_in_range("beta1", adam.beta1, 1);
  require_in_range("beta2", adam.beta2, 1);
  require_in_range("epsilon", adam.epsilon);
  return 2;
}

/// With the corrections c, `rate * (m / c1) / (sqrt(v / c2) + epsilon)` is
/// `(rate * sqrt(c2) / c1) * m / (sqrt(v) + epsilon * sqrt(c2))`: one division for each element.
Values scalars_of(const AdamLike auto& adam, const Value& step, const Value& rate) {
  const auto correction = [&](double beta) {
    return one_minus(binary(BinaryOp::pow, ir::scalar(DType::f64, beta), step));
  };
  const Value root = sqrt(correction(adam.beta2));
  return {rate * root / correction(adam.beta1), adam.epsilon * root,
          one_minus(adam.weight_decay * rate)};
}

template <AdamLike T>
Values apply(const T& adam, const Values& scalars, const Values& state, const Value& gradient) {
  const Value& step_size = scalars[0];
  const Value& epsilon = scalars[1];
  const Value& shrinkage = scalars[2];
  const bool shrinks = std::is_same_v<T, AdamW> && adam.weight_decay != 0;
  const Value parameter = shrinks ? shrinkage * state[0] : state[0];
  const Value slope = shrinks ? gradient : with_decay(gradient, adam.weight_decay, parameter);
  const Value mean = adam.beta1 * state[1] + (1 - adam.beta1) * slope;
  const Value square = adam.beta2 * state[2] + (1 - adam.beta2) * slope * slope;
  return {parameter - step_size * mean / (sqrt(square) + epsilon), mean, square};
}

Values cast_all(Values values, DType dtype) {
  for (Value& value : values) value = cast(value, dtype);
  return values;
}

}  // namespace

int count_moments(const Optimizer& optimizer) {
  const auto count = [](const auto& chosen) {
    require_in_range("rate", chosen.rate);
    require_in_range("weight decay", chosen.weight_decay);
    return moments_of(chosen);
  };
  return std::visit(count, optimizer);
}

bool corrects_bias(const Optimizer& optimizer) { return !std::holds_alternative<Sgd>(optimizer); }

Values update_scalars(const Optimizer& optimizer, const Value& steps, const Value& rate) {
  const Value step = cast(steps, DType::f64) + ir::scalar(DType::f64, 1);
  return std::visit(
      [&](const auto& chosen) { return scalars_of(chosen, step, cast(rate, DType::f64)); },
      optimizer);
}

Values apply_update(const Optimizer& optimizer, const Values& scalars, const Values& state,
                    const Value& gradient) {
  const DType dtype = widened(state[0].dtype());
  const auto in_dtype = [&](const auto& chosen) {
    return nn::apply(chosen, cast_all(scalars, dtype), cast_all(state, dtype),
                     cast(gradient, dtype));
  };
  Values updated = std::visit(in_dtype, optimizer);
  updated[0] = cast(updated[0], state[0].dtype());
  return updated;
}

Value norm_of_all(const Values& values, DType dtype) {
  Value sum = ir::scalar(dtype, 0);
  for (const Value& value : values) {
    const Value x = cast(value, dtype);
    sum = sum + reduce(BinaryOp::add, x * x, ir::axis_range(0, x.rank()));
  }
  return sqrt(sum);
}

Value clip_factor(const Value& norm, double largest) {
  return binary(BinaryOp::min, like(norm, largest) / (norm + like(norm, norm_epsilon)),
                like(norm, 1));
}

}  // namespace plait::nn
