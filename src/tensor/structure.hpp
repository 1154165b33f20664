#pragma once

#include <plait/array.hpp>

#include <string>
#include <vector>

#include "ir/function.hpp"

namespace plait::tensor {

/// What a key knows by address, kept so that nothing else takes its place.
struct Pinned {
  std::vector<Array> constants;
  std::vector<std::shared_ptr<const ir::Native>> natives;

  [[nodiscard]] std::size_t bytes() const;
};

struct Structure {
  /// Equal for functions that have the same nodes in the same order, up to the choice of symbols.
  std::string key;
  Pinned pinned;
};

Structure structure_of(const ir::Function& f);

}  // namespace plait::tensor
