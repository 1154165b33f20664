// Activations, in forms that do not overflow on large finite inputs.

#include "formats/onnx/ops/layers/activation.hpp"

#include <algorithm>
#include <array>
#include <cctype>

#include "formats/onnx/ops/math/formula.hpp"
#include "formats/onnx/ops/table.hpp"
#include "ops/composites.hpp"

namespace plait::onnx {
namespace {

constexpr std::array<ActivationRow, 11> activation_rows = {{
    {"Relu", [](const Value& x, double, double) { return relu(x); }},
    {"Tanh", [](const Value& x, double, double) { return tanh(x); }},
    {"Sigmoid", [](const Value& x, double, double) { return sigmoid(x); }},
    {"Softplus", [](const Value& x, double, double) { return softplus(x); }},
    {"Softsign", [](const Value& x, double, double) { return x / (abs(x) + 1); }},
    {"Affine", [](const Value& x, double a, double b) { return x * a + b; }, 1, 0},
    {"ScaledTanh", [](const Value& x, double a, double b) { return tanh(x * b) * a; }, 1, 1},
    {"HardSigmoid", [](const Value& x, double a, double b) { return min(max(x * a + b, 0), 1); },
     0.2, 0.5},
    {"LeakyRelu", [](const Value& x, double a, double) { return select(x < 0, x * a, x); }, 0.01},
    {"ThresholdedRelu",
     [](const Value& x, double a, double) { return select(x < a, like(x, 0), x); }, 1},
    {"Elu", [](const Value& x, double a, double) { return select(x < 0, expm1(min(x, 0)) * a, x); },
     1},
}};

/// An op whose formula takes several steps, and so gets its first input widened.
template <Value (*formula)(Call&, const Value&)>
Value widely(Call& call) {
  const Value& x = call.float_input(0);
  return cast(formula(call, widen(x)), x.dtype());
}

Value leaky_relu(Call& call, const Value& x) { return named_activation(call, "LeakyRelu", x); }
Value elu(Call& call, const Value& x) { return named_activation(call, "Elu", x); }
Value hard_sigmoid(Call& call, const Value& x) { return named_activation(call, "HardSigmoid", x); }
Value softsign(Call& call, const Value& x) { return named_activation(call, "Softsign", x); }

Value selu(Call& call, const Value& x) {
  const double alpha = call.real("alpha", 1.6732632423543772);
  return select(x < 0, expm1(min(x, 0)) * alpha, x) * call.real("gamma", 1.0507009873554805);
}

Value celu(Call& call, const Value& x) {
  const double alpha = call.real("alpha", 1);
  return select(x < 0, expm1(min(x, 0) / alpha) * alpha, x);
}

Value hard_swish(Call& /*call*/, const Value& x) { return x * min(max(x * (1.0 / 6) + 0.5, 0), 1); }

Value mish(Call& /*call*/, const Value& x) { return x * tanh(softplus(x)); }

Value swish(Call& call, const Value& x) {
  const double alpha = call.real("alpha", 1);
  return x * sigmoid(alpha == 1 ? x : x * alpha);
}

Value chosen_gelu(Call& call, const Value& x) {
  return call.choice("approximate", {"none", "tanh"}) == "tanh" ? gelu_tanh(x) : gelu(x);
}

template <Value (*gate)(Call&, const Value&)>
Value gated(Call& call, const Value& x) {
  return gate(call, x) * widen(call.input(1));
}

Value thresholded_relu(Call& call, const Value& x) {
  return select(x > call.real("alpha", 1), x, like(x, 0));
}

Value shrink(Call& call) {
  const Value& input = call.input(0);
  const Value x = is_float(input.dtype()) ? widen(input) : cast(input, DType::f64);
  const double bias = call.real("bias", 0);
  const double limit = call.real("lambd", 0.5);
  return cast(select(x < -limit, x + bias, select(x > limit, x - bias, like(x, 0))), input.dtype());
}

Value prelu(Call& call) {
  const Value& x = call.input(0);
  return select(x < 0, x * broadcast_to(call.input(1), x.shape()), x);
}

}  // namespace

const ActivationRow& find_activation(std::string_view name) {
  const auto lower = [](unsigned char letter) { return std::tolower(letter); };
  for (const ActivationRow& row : activation_rows) {
    if (std::ranges::equal(row.name, name, {}, lower, lower)) return row;
  }
  fail("the activation \"{}\" is not supported", name);
}

Value named_activation(Call& call, std::string_view name, const Value& x) {
  const ActivationRow& row = find_activation(name);
  const double alpha = row.alpha ? call.real("alpha", row.alpha) : 0;
  return row.formula(x, alpha, row.beta ? call.real("beta", row.beta) : 0);
}

OpRows activation_ops() {
  return {
      {"Celu", widely<celu>},
      {"Elu", widely<elu>},
      {"GeGLU", widely<gated<chosen_gelu>>},
      {"Gelu", [](Call& call) { return chosen_gelu(call, call.float_input(0)); }},
      {"HardSigmoid", widely<hard_sigmoid>},
      {"HardSwish", widely<hard_swish>},
      {"LeakyRelu", widely<leaky_relu>},
      {"Mish", widely<mish>},
      {"PRelu", prelu},
      {"Relu", [](Call& call) { return relu(call.input(0)); }},
      {"Selu", widely<selu>},
      {"Shrink", shrink},
      {"Sigmoid", [](Call& call) { return sigmoid(call.float_input(0)); }},
      {"Softplus", [](Call& call) { return softplus(call.float_input(0)); }},
      {"Softsign", widely<softsign>},
      {"SwiGLU", widely<gated<swish>>},
      {"Swish", widely<swish>},
      {"ThresholdedRelu", widely<thresholded_relu>},
  };
}

}  // namespace plait::onnx
