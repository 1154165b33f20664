#pragma once

#include <plait/array.hpp>

#include <string>
#include <vector>

#include "ir/function.hpp"

namespace plait::tensor {

struct Structure {
  /// Equal for functions that have the same nodes in the same order, up to the choice of symbols.
  std::string key;
  /// The constants that the key knows by address, kept so that no other takes their place.
  std::vector<Array> constants;
  std::vector<std::shared_ptr<const ir::Native>> natives;

  /// The memory that it keeps.
  [[nodiscard]] std::size_t bytes() const;
};

Structure structure_of(const ir::Function& f);

}  // namespace plait::tensor
