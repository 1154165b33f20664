#pragma once

#include <cstddef>
#include <span>

namespace plait::platform {

/// The linker's hash of the library or program that Plait is part of; empty if it has none.
std::span<const std::byte> build_id();

}  // namespace plait::platform
