// Spectra, their windows and the mel scale.

#include "ops/math/signal.hpp"

#include "formats/onnx/ops/arguments.hpp"
#include "formats/onnx/ops/table.hpp"

namespace plait::onnx {
namespace {

int signal_axis(Call& call, int rank) {
  std::int64_t stated = -2;
  if (call.opset() < 20) {
    stated = call.integer("axis", 1);
  } else if (const auto given = call.optional_input(2)) {
    stated = call.constants(single(*given), "axis").front();
  }
  const int axis = settle_axis(stated, rank);
  if (axis == rank - 1) fail("the last axis holds the parts of each number, and is no signal");
  return axis;
}

Value dft(Call& call) {
  const Value& x = call.float_input(0);
  require_rank(x, 2);
  const int axis = signal_axis(call, x.rank());
  ops::DftOptions options = {.inverse = call.flag("inverse"), .one_sided = call.flag("onesided")};
  if (const auto given = optional_single(call, 1))
    options.length = call.extent(*given, "dft_length", 1);
  return ops::dft(call, x, axis, options);
}

Value stft(Call& call) {
  const Value& signal = call.float_input(0);
  require_rank(signal, 2, 3);
  // PyTorch leaves out the last axis of a real signal, and ONNX Runtime allows that.
  const Value x = signal.rank() == 2 ? unsqueeze(signal, {2}) : signal;
  const Expr step = call.extent(single(call.input(1)), "frame_step", 1);
  const std::optional<Value> window = call.optional_input(2);
  Expr length = x.shape()[1];
  if (window) {
    require_rank(*window, 1, 1);
    length = window->shape()[0];
  }
  if (const auto given = optional_single(call, 3)) {
    const Expr stated = call.extent(*given, "frame_length", 1);
    if (window) call.require(Relation::equal, length, stated, "the window and frame_length");
    if (!window || stated.constant()) length = stated;
  }
  return ops::stft(call, x, {length, step, window, call.flag("onesided", true)});
}

Value as_requested(Call& call, const Value& y) {
  return cast(y, to_dtype(call.integer("output_datatype", 1)));
}

Value cosine_window(Call& call, const ops::CosineWindow& window) {
  const Expr size = call.extent(single(call.input(0)), "size");
  return as_requested(call, ops::cosine_window(window, size, call.flag("periodic", true)));
}

Value hamming_window(Call& call) {
  if (call.opset() < 29) return cosine_window(call, {25.0 / 46, 21.0 / 46});
  return cosine_window(call, {call.real("alpha", 0.54), call.real("beta", 0.46)});
}

Value mel_weight_matrix(Call& call) {
  const Expr bands = call.extent(single(call.input(0)), "num_mel_bins");
  const Expr length = call.extent(single(call.input(1)), "dft_length");
  const ops::MelRange range = {single(call.input(2)), single(call.input(3)), single(call.input(4))};
  return as_requested(call, ops::mel_filters(bands, length, range));
}

}  // namespace

OpRows signal_ops() {
  return {
      {"BlackmanWindow", [](Call& call) { return cosine_window(call, ops::blackman); }},
      {"DFT", dft},
      {"HammingWindow", hamming_window},
      {"HannWindow", [](Call& call) { return cosine_window(call, ops::hann); }},
      {"MelWeightMatrix", mel_weight_matrix},
      {"STFT", stft},
  };
}

}  // namespace plait::onnx
