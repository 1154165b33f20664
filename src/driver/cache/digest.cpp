#include "driver/cache/digest.hpp"

#include <xxhash.h>

#include <algorithm>
#include <memory>
#include <new>

#include "formats/mapped_pages.hpp"
#include "runtime/cores.hpp"
#include "runtime/thread_pool.hpp"

namespace plait::driver::cache {
namespace {

/// Chunks are hashed side by side, and then their hashes. Each thread has one chunk resident.
constexpr std::size_t chunk_bytes = std::size_t{4} << 20;
/// More do not read memory any faster.
constexpr int most_hashing_threads = 8;

std::vector<std::vector<Bytes>> chunks_of(const std::vector<Bytes>& parts) {
  std::vector<std::vector<Bytes>> chunks;
  std::size_t room = 0;
  for (Bytes part : parts) {
    while (!part.empty()) {
      if (room == 0) {
        chunks.emplace_back();
        room = chunk_bytes;
      }
      const Bytes piece = chunks.back().emplace_back(part.first(std::min(room, part.size())));
      room -= piece.size();
      part = part.subspan(piece.size());
    }
  }
  return chunks;
}

class Hasher {
 public:
  Hasher() {
    if (!state_) throw std::bad_alloc();
  }

  Digest hash(const std::vector<Bytes>& pieces) {
    XXH3_128bits_reset(state_.get());
    for (const Bytes piece : pieces) XXH3_128bits_update(state_.get(), piece.data(), piece.size());
    const XXH128_hash_t result = XXH3_128bits_digest(state_.get());
    return {result.low64, result.high64};
  }

 private:
  std::unique_ptr<XXH3_state_t, decltype(&XXH3_freeState)> state_ = {XXH3_createState(),
                                                                     XXH3_freeState};
};

}  // namespace

Digest digest_of(const std::vector<Bytes>& parts) {
  const std::vector<std::vector<Bytes>> chunks = chunks_of(parts);
  const int threads = std::min(runtime::available_cores(), most_hashing_threads);
  std::vector<Hasher> hashers(threads);
  std::vector<Digest> digests(chunks.size());
  runtime::parallel_for(std::ssize(chunks), threads, [&](std::int64_t chunk, int worker) {
    digests[chunk] = hashers[worker].hash(chunks[chunk]);
    for (const Bytes piece : chunks[chunk]) release_pages(piece);
  });
  return hashers.front().hash({std::as_bytes(std::span(digests))});
}

}  // namespace plait::driver::cache
