#pragma once

#include <plait/model.hpp>

#include "ir/custom.hpp"

namespace plait::driver {

/// `load` and `load_bytes`, with what the user has said that some ops mean.
Model load_defined(const std::filesystem::path& path, const ir::Definitions& definitions);
Model load_defined(std::span<const std::byte> bytes, const ir::Definitions& definitions);

}  // namespace plait::driver
