// One core's f32 multiply-add peak: independent chains that never leave the registers.

#include <array>
#include <cstddef>
#include <cstdint>
#include <utility>

namespace {

#if defined(__AVX512F__)
constexpr std::size_t lanes = 16;
#elif defined(__AVX__)
constexpr std::size_t lanes = 8;
#else
constexpr std::size_t lanes = 4;
#endif

// At least latency times issue width (5 x 2 on x86, 4 x 4 on Arm), and few enough to leave two
// registers for the coefficients.
#if defined(__AVX512F__) || defined(__aarch64__)
constexpr std::size_t chains = 24;
#else
constexpr std::size_t chains = 12;
#endif

using Vector = float __attribute__((vector_size(lanes * sizeof(float))));

// The pack unrolls the chains at any optimization level. They start from different values, or the
// compiler would compute only one. Each feeds its own product, which is then not loop-invariant,
// and accumulates in place, which is the only form that NEON has.
template <std::size_t... Chain>
float run_chains(std::int64_t steps, float rate, std::index_sequence<Chain...> /*unused*/) {
  const Vector rates = Vector{} + rate;
  std::array<Vector, chains> sums{(Vector{} + static_cast<float>(Chain + 1))...};
  for (std::int64_t step = 0; step < steps; ++step) {
    ((sums[Chain] += sums[Chain] * rates), ...);
  }
  const Vector total = (sums[Chain] + ...);
  float result = 0;
  for (std::size_t lane = 0; lane < lanes; ++lane) {
    result += total[lane];
  }
  return result;
}

}  // namespace

/// The floating-point operations in one step, a multiply-add counting as two.
extern "C" std::int64_t operations_per_step() { return 2 * chains * lanes; }

/// Grows each chain by `rate` of itself, `steps` times. The result only keeps the work alive.
extern "C" float run_steps(std::int64_t steps, float rate) {
  return run_chains(steps, rate, std::make_index_sequence<chains>{});
}
