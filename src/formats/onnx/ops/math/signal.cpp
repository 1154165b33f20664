// Spectra, their windows and the mel scale. All compute in f64: a spectrum's small entries are
// differences of large ones.

#include <numbers>

#include "formats/onnx/ops/math/formula.hpp"
#include "formats/onnx/ops/math/fourier.hpp"
#include "formats/onnx/ops/table.hpp"

namespace plait::onnx {
namespace {

Value precise(const Value& x) { return cast(x, DType::f64); }

/// The last axis of `x` has a real part and perhaps an imaginary one.
Value complex_signal(Call& call, const Value& x) {
  require_rank(x, 2);
  call.require(Relation::equal_or_one, x.shape().back(), 2, "the parts of each number");
  return with_extent(precise(x), x.rank() - 1, 2);
}

Expr unique_bins(const Expr& length) { return floor_div(length, 2) + 1; }

Value spectrum_of(Call& call, const Value& z, bool one_sided) {
  const int axis = z.rank() - 2;
  const Value spectrum = fourier_transform(call, z);
  return one_sided ? slice(spectrum, axis, 0, unique_bins(z.shape()[axis])) : spectrum;
}

Value signal_of(Call& call, Value spectrum, bool one_sided) {
  const Expr length = spectrum.shape()[spectrum.rank() - 2];
  if (one_sided) {
    // A bin below the middle also stands for its mirror image, which adds the same real part.
    const Value bin = along(ir::iota(length), 0, 2);
    const Value mirror = ir::from_extent(length) - bin;
    const Value has_mirror = (bin > 0) & (bin < mirror);
    spectrum = select(bin > mirror, like(spectrum, 0), spectrum * (precise(has_mirror) + 1));
  }
  const Value sums = fourier_transform(call, conjugate(spectrum));
  return (one_sided ? real_part(sums) : conjugate(sums)) / precise(ir::from_extent(length));
}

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
  const Value x = complex_signal(call, call.float_input(0));
  const int axis = signal_axis(call, x.rank());
  const bool inverse = call.flag("inverse");
  const bool one_sided = call.flag("onesided");
  Expr length = inverse && one_sided ? 2 * (x.shape()[axis] - 1) : x.shape()[axis];
  if (const auto given = call.optional_input(1)) {
    length = call.extent(single(*given), "dft_length", 1);
  }
  const Value z = move_axis(with_extent(x, axis, length), axis, x.rank() - 2);
  const Value y = inverse ? signal_of(call, z, one_sided) : spectrum_of(call, z, one_sided);
  return cast(move_axis(y, x.rank() - 2, axis), call.input(0).dtype());
}

Value stft(Call& call) {
  const Value& signal = call.float_input(0);
  require_rank(signal, 2, 3);
  // PyTorch leaves out the last axis of a real signal, and ONNX Runtime allows that.
  const Value x = complex_signal(call, signal.rank() == 2 ? unsqueeze(signal, {2}) : signal);
  const Expr step = call.extent(single(call.input(1)), "frame_step", 1);
  const std::optional<Value> window = call.optional_input(2);
  Expr length = x.shape()[1];
  if (window) {
    require_rank(*window, 1, 1);
    length = window->shape()[0];
  }
  if (const auto given = call.optional_input(3)) {
    const Expr stated = call.extent(single(*given), "frame_length", 1);
    if (window) call.require(Relation::equal, length, stated, "the window and frame_length");
    if (!window || stated.constant()) length = stated;
  }
  const Value starts = ir::iota(floor_div(x.shape()[1] - length, step) + 1) * ir::from_extent(step);
  Value frames = take(x, along(starts, 0, 2) + ir::iota(length), 1);
  if (window) frames = frames * reshape(precise(*window), {length, 1});
  return cast(spectrum_of(call, frames, call.flag("onesided", true)), signal.dtype());
}

Value as_requested(Call& call, const Value& y) {
  return cast(y, to_dtype(call.integer("output_datatype", 1)));
}

/// `a - b cos(t) + c cos(2t)`, over one turn.
Value cosine_window(Call& call, double a, double b, double c = 0) {
  const Expr size = call.extent(single(call.input(0)), "size");
  const Value period = precise(ir::from_extent(call.flag("periodic", true) ? size : size - 1));
  const Value cosine =
      unary(UnaryOp::cos, precise(ir::iota(size)) * (2 * std::numbers::pi) / period);
  return as_requested(call, a - cosine * b + (cosine * cosine * 2 - 1) * c);
}

Value hamming_window(Call& call) {
  if (call.opset() < 29) return cosine_window(call, 25.0 / 46, 21.0 / 46);
  return cosine_window(call, call.real("alpha", 0.54), call.real("beta", 0.46));
}

/// A triangle for each band. Their corners are evenly spaced in mels, and rounded down to bins.
Value mel_weight_matrix(Call& call) {
  constexpr double knee_hertz = 700;
  const Expr bands = call.extent(single(call.input(0)), "num_mel_bins");
  const Expr length = call.extent(single(call.input(1)), "dft_length");
  const auto number = [&](std::size_t position) { return precise(single(call.input(position))); };
  const Value lowest = log1p(number(3) / knee_hertz);
  const Value step = (log1p(number(4) / knee_hertz) - lowest) / (number(0) + 2);
  const Value hertz = expm1(precise(ir::iota(bands + 2)) * step + lowest) * knee_hertz;
  const Value corners = floor((number(1) + 1) * hertz / number(2));

  const Value left = slice(corners, 0, 0, bands);
  const Value peak = slice(corners, 0, 1, bands);
  const Value right = slice(corners, 0, 2, bands);
  const Value bin = along(precise(ir::iota(unique_bins(length))), 0, 2);
  const Value drop =
      select(bin < peak, (peak - bin) / max(peak - left, 1), (bin - peak) / max(right - peak, 1));
  return as_requested(call, max(1 - drop, 0));
}

}  // namespace

OpRows signal_ops() {
  return {
      {"BlackmanWindow", [](Call& call) { return cosine_window(call, 0.42, 0.5, 0.08); }},
      {"DFT", dft},
      {"HammingWindow", hamming_window},
      {"HannWindow", [](Call& call) { return cosine_window(call, 0.5, 0.5); }},
      {"MelWeightMatrix", mel_weight_matrix},
      {"STFT", stft},
  };
}

}  // namespace plait::onnx
