#pragma once

// Enums are stored by name, so that their order in the code is free to change.

#include <array>
#include <string_view>

#include "base/arithmetic.hpp"
#include "base/place.hpp"
#include "ir/types/check.hpp"

namespace plait::plait_file {

template <class Enum>
  requires std::is_enum_v<Enum>
std::string_view stored_name(Enum value) {
  return to_string(value);
}

inline std::string_view stored_name(ir::Check::Relation relation) {
  constexpr auto names =
      std::to_array<std::string_view>({"equal", "less_equal", "equal_or_one", "never"});
  return names.at(static_cast<std::size_t>(relation));
}

constexpr DType last_of(DType /*any*/) { return all_dtypes.back(); }
constexpr Device last_of(Device /*any*/) { return Device::cuda; }
constexpr UnaryOp last_of(UnaryOp /*any*/) { return UnaryOp::tan; }
constexpr BinaryOp last_of(BinaryOp /*any*/) { return BinaryOp::shift_right; }
constexpr CompareOp last_of(CompareOp /*any*/) { return CompareOp::greater_equal; }
constexpr ir::Check::Relation last_of(ir::Check::Relation /*any*/) {
  return ir::Check::Relation::never;
}

}  // namespace plait::plait_file
