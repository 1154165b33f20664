// The rate at which some threads can read memory, and do nothing else.

#include <array>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <span>
#include <thread>
#include <vector>

namespace {

#if defined(__AVX512F__)
constexpr std::size_t lanes = 8;
#elif defined(__AVX2__)
constexpr std::size_t lanes = 4;
#else
constexpr std::size_t lanes = 2;
#endif

using Vector = std::uint64_t __attribute__((vector_size(lanes * sizeof(std::uint64_t))));

// A core's prefetcher has more lines in flight for several streams than for one. More streams
// than these, or prefetch instructions, gain nothing on a Zen 5.
constexpr std::size_t streams = 4;

std::uint64_t sum_of(std::span<const Vector> vectors) {
  const std::size_t length = vectors.size() / streams;
  Vector sums = {};
  for (std::size_t step = 0; step < length; ++step) {
#pragma GCC unroll 4
    for (std::size_t stream = 0; stream < streams; ++stream) {
      sums += vectors[stream * length + step];
    }
  }
  std::uint64_t sum = 0;
  for (std::size_t lane = 0; lane < lanes; ++lane) sum += sums[lane];
  return sum;
}

}  // namespace

/// Each thread reads its share of `memory`, which is aligned to 64 bytes. The result only keeps the
/// work alive.
extern "C" std::uint64_t read_memory(const void* memory, std::size_t bytes, std::size_t threads) {
  const std::span vectors(static_cast<const Vector*>(memory), bytes / sizeof(Vector));
  const std::size_t share = vectors.size() / threads;
  std::vector<std::uint64_t> sums(threads);
  const auto read = [&](std::size_t thread) {
    sums[thread] = sum_of(vectors.subspan(thread * share, share));
  };
  std::vector<std::thread> others;
  for (std::size_t thread = 1; thread < threads; ++thread) others.emplace_back(read, thread);
  read(0);
  for (std::thread& other : others) other.join();
  return std::reduce(sums.begin(), sums.end());
}
