#include "formats/onnx/ops/layers/activation.hpp"

#include <algorithm>
#include <array>
#include <cctype>

#include "formats/onnx/ops/arguments.hpp"
#include "formats/onnx/ops/table.hpp"
#include "ops/layers/activation.hpp"

namespace plait::onnx {
namespace {

constexpr std::array<ActivationRow, 11> activation_rows = {{
    {"Relu", [](const Value& x, double, double) { return ops::relu(x); }},
    {"Tanh", [](const Value& x, double, double) { return tanh(x); }},
    {"Sigmoid", [](const Value& x, double, double) { return ops::sigmoid(x); }},
    {"Softplus", [](const Value& x, double, double) { return ops::softplus(x); }},
    {"Softsign", [](const Value& x, double, double) { return ops::softsign(x); }},
    {"Affine", [](const Value& x, double a, double b) { return x * a + b; }, 1, 0},
    {"ScaledTanh", [](const Value& x, double a, double b) { return tanh(x * b) * a; }, 1, 1},
    {"HardSigmoid", [](const Value& x, double a, double b) { return ops::hard_sigmoid(x, a, b); },
     0.2, 0.5},
    {"LeakyRelu", [](const Value& x, double a, double) { return ops::leaky_relu(x, a); }, 0.01},
    // Unlike the op of this name, it keeps an `x` that equals the threshold, as in ONNX Runtime.
    {"ThresholdedRelu",
     [](const Value& x, double a, double) { return select(x < a, like(x, 0), x); }, 1},
    {"Elu", [](const Value& x, double a, double) { return ops::elu(x, a); }, 1},
}};

template <Value (*activation)(const Value&)>
Value activation_op(Call& call) {
  return activation(call.float_input(0));
}

Value leaky_relu(Call& call) { return named_activation(call, "LeakyRelu", call.float_input(0)); }
Value elu(Call& call) { return named_activation(call, "Elu", call.float_input(0)); }
Value hard_sigmoid(Call& call) {
  return named_activation(call, "HardSigmoid", call.float_input(0));
}
Value celu(Call& call) { return ops::celu(call.float_input(0), call.real("alpha", 1)); }

Value selu(Call& call) {
  return ops::selu(call.float_input(0), call.real("alpha", ops::selu_alpha),
                   call.real("gamma", ops::selu_scale));
}

Value swish(Call& call, const Value& x) { return ops::silu(x, call.real("alpha", 1)); }

Value chosen_gelu(Call& call, const Value& x) {
  return call.choice("approximate", {"none", "tanh"}) == "tanh" ? ops::gelu_tanh(x) : ops::gelu(x);
}

template <Value (*gate)(Call&, const Value&)>
Value gated(Call& call) {
  return widely(call.float_input(0),
                [&](const Value& x) { return gate(call, x) * widen(call.input(1)); });
}

Value thresholded_relu(Call& call) {
  return ops::thresholded_relu(call.float_input(0), call.real("alpha", 1));
}

Value shrink(Call& call) {
  return ops::shrink(call.input(0), call.real("lambd", 0.5), call.real("bias", 0));
}

Value prelu(Call& call) {
  const Value& x = call.input(0);
  return ops::prelu(x, call.input(1));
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
      {"Celu", celu},
      {"Elu", elu},
      {"GeGLU", gated<chosen_gelu>},
      {"Gelu", [](Call& call) { return chosen_gelu(call, call.float_input(0)); }},
      {"HardSigmoid", hard_sigmoid},
      {"HardSwish", activation_op<ops::hard_swish>},
      {"LeakyRelu", leaky_relu},
      {"Mish", activation_op<ops::mish>},
      {"PRelu", prelu},
      {"Relu", [](Call& call) { return ops::relu(call.input(0)); }},
      {"Selu", selu},
      {"Shrink", shrink},
      {"Sigmoid", activation_op<ops::sigmoid>},
      {"Softplus", activation_op<ops::softplus>},
      {"Softsign", activation_op<ops::softsign>},
      {"SwiGLU", gated<swish>},
      {"Swish", [](Call& call) { return swish(call, call.float_input(0)); }},
      {"ThresholdedRelu", thresholded_relu},
  };
}

}  // namespace plait::onnx
