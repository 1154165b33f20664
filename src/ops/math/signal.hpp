#pragma once

// Spectra, their windows and the mel scale. All compute in f64: a spectrum's small entries are
// differences of large ones. The last axis of a signal has a real part, and perhaps an imaginary
// one.

#include <optional>

#include "ops/context.hpp"

namespace plait::ops {

struct DftOptions {
  bool inverse = false;
  /// Whether the signal is real, so that its spectrum has only the first `length / 2 + 1` bins.
  bool one_sided = false;
  /// The signal's. The operand is cut to it, or filled with zeros.
  std::optional<Expr> length = std::nullopt;
};

/// The discrete Fourier transform along `axis`, which is not the last. The inverse divides by the
/// length.
Value dft(Context& context, const Value& x, int axis, const DftOptions& options = {});

struct StftOptions {
  /// The length of a frame, and the distance between the starts of two.
  Expr length;
  Expr step;
  /// [length].
  std::optional<Value> window = std::nullopt;
  bool one_sided = true;
};

/// The short-time Fourier transform: [batch, time, parts] gives [batch, frames, bins, 2].
Value stft(Context& context, const Value& signal, const StftOptions& options);

/// `a - b cos(t) + c cos(2t)`, over one turn.
struct CosineWindow {
  double a;
  double b;
  double c = 0;
};
inline constexpr CosineWindow hann = {0.5, 0.5};
inline constexpr CosineWindow blackman = {0.42, 0.5, 0.08};

/// f64[size]. A `periodic` window stops one step short of the whole turn; any other is symmetric.
Value cosine_window(const CosineWindow& window, const Expr& size, bool periodic);

/// All three are numbers of rank 0.
struct MelRange {
  Value sample_rate;
  Value lowest_hertz;
  Value highest_hertz;
};

/// f64[length / 2 + 1, bands], with a triangle for each band. Their corners are evenly spaced in
/// mels, and rounded down to the bins of a transform of `length`.
Value mel_filters(const Expr& bands, const Expr& length, const MelRange& range);

}  // namespace plait::ops
