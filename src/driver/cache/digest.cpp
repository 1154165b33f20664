#include "driver/cache/digest.hpp"

#include <xxhash.h>

#include <memory>
#include <new>

namespace plait::driver::cache {

Digest digest_of(const std::vector<Bytes>& parts) {
  const std::unique_ptr<XXH3_state_t, decltype(&XXH3_freeState)> state = {XXH3_createState(),
                                                                          XXH3_freeState};
  if (!state) throw std::bad_alloc();
  XXH3_128bits_reset(state.get());
  for (const Bytes part : parts) XXH3_128bits_update(state.get(), part.data(), part.size());
  const XXH128_hash_t result = XXH3_128bits_digest(state.get());
  return {result.low64, result.high64};
}

}  // namespace plait::driver::cache
