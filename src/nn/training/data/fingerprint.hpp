#pragma once

#define XXH_INLINE_ALL
#include <fmt/format.h>
#include <xxhash.h>

#include <string>
#include <string_view>

#include "base/text.hpp"

namespace plait::training {

/// XXH64 of a sequence of parts, each hashed with the hash so far as its seed. Checkpoints store
/// it, so it can never change.
class Fingerprint {
 public:
  void add(std::string_view text) { hash_ = XXH64(text.data(), text.size(), hash_); }
  void add(const Array& array) {
    add(type_text(array));
    add({static_cast<const char*>(array.data()), array.bytes()});
  }
  [[nodiscard]] std::string text() const { return fmt::format("{:016x}", hash_); }

 private:
  std::uint64_t hash_ = 0;
};

}  // namespace plait::training
