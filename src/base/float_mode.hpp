#pragma once

#include <cstdint>

namespace plait {

/// While it lives, its thread rounds to nearest, keeps subnormals and traps on nothing, whatever
/// the host program has set. Afterwards the mode and the exception flags are as they were.
class DefaultFloatMode {
 public:
  DefaultFloatMode();
  DefaultFloatMode(const DefaultFloatMode&) = delete;
  DefaultFloatMode& operator=(const DefaultFloatMode&) = delete;
  ~DefaultFloatMode();

 private:
  std::uint64_t found_;
};

}  // namespace plait
