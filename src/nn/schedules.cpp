#include <plait/optimizers.hpp>

#include <algorithm>
#include <numbers>

#include "ir/build.hpp"
#include "tensor/make.hpp"

namespace plait::nn {
namespace {

using ir::Value;

template <class Number>
Value number(Number value) {
  return ir::scalar(DType::f64, static_cast<double>(value));
}

/// `formula` of the step, both in f64.
template <class Formula>
Tensor schedule(const Tensor& step, Where where, Formula formula) {
  return tensor::make_tensor({step}, step.axes(), where, [&](const tensor::Values& operands) {
    return cast(formula(cast(operands[0], DType::f64)), DType::f32);
  });
}

/// `curve` takes the share of the decay that has passed to the share of the fall that is left.
Tensor warm_up_and_decay(std::string_view name, const Tensor& step, const Decay& decay, Where where,
                         Value (*curve)(const Value&)) {
  if (decay.warmup < 0 || decay.steps <= decay.warmup) {
    tensor::fail_at(where,
                    "{}: `steps` is {} and `warmup` is {}, but 0 <= warmup < steps must hold", name,
                    decay.steps, decay.warmup);
  }
  return schedule(step, where, [&](const Value& t) {
    const Value rising =
        number(decay.peak) * (t + number(1)) / number(std::max<std::int64_t>(decay.warmup, 1));
    const Value passed = (t - number(decay.warmup)) / number(decay.steps - decay.warmup);
    const Value left = curve(binary(BinaryOp::min, passed, number(1)));
    const Value falling = number(decay.last) + number(decay.peak - decay.last) * left;
    return select(compare(CompareOp::less, t, number(decay.warmup)), rising, falling);
  });
}

}  // namespace

Tensor cosine_decay(const Tensor& step, const Decay& decay, Where where) {
  return warm_up_and_decay("cosine_decay", step, decay, where, [](const Value& passed) {
    return (number(1) + unary(UnaryOp::cos, number(std::numbers::pi) * passed)) / number(2);
  });
}

Tensor linear_decay(const Tensor& step, const Decay& decay, Where where) {
  return warm_up_and_decay("linear_decay", step, decay, where,
                           [](const Value& passed) { return number(1) - passed; });
}

Tensor step_decay(const Tensor& step, const StepDecay& decay, Where where) {
  if (decay.every < 1) {
    tensor::fail_at(where, "step_decay: `every` is {}, but must be 1 or more", decay.every);
  }
  return schedule(step, where, [&](const Value& t) {
    const Value falls = unary(UnaryOp::floor, t / number(decay.every));
    return number(decay.first) * binary(BinaryOp::pow, number(decay.factor), falls);
  });
}

}  // namespace plait::nn
