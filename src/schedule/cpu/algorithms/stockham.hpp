#pragma once

// The FFT of one signal in scratch memory, for lengths that are products of `fft_primes`.

#include <array>

#include "schedule/cpu/algorithms/complex.hpp"

namespace plait::schedule::cpu {

inline constexpr std::array fft_primes = {2, 3, 5, 7};

/// The `plane` of an array of `count` numbers. It leaves room for vectors that run past the end,
/// and keeps the planes out of each other's cache sets.
Expr plane_for(const Expr& count);

/// Fills `table` with the first `count` powers of exp(-2 pi i / `order`).
void compute_roots(KernelWriter& writer, const ComplexArray& table, const Expr& order,
                   const Expr& count);

/// Transforms the first `size` numbers of `signal`, which is followed by room for a second array.
/// Gives where in its buffer the result starts: at 0, or at that second array. `roots` has those of
/// order `size`, and the same `plane`.
Expr stockham_fft(KernelWriter& writer, const ComplexArray& signal, const ComplexArray& roots,
                  const Expr& size);

}  // namespace plait::schedule::cpu
