#pragma once

#include <algorithm>
#include <bit>

#include "backend/llvm/x86/allocate/liveness.hpp"

namespace plait::backend::x86 {

/// The values in the physical registers at some point. Each is in at most one.
class Contents {
 public:
  Contents() { values_.fill(none); }

  [[nodiscard]] RegisterSet occupied() const { return occupied_; }
  [[nodiscard]] Register value_in(Register place) const { return values_[place]; }
  [[nodiscard]] Register place_of(Register value) const {
    const auto* found = std::ranges::find(values_, value);
    return found == values_.end() ? none : static_cast<Register>(found - values_.begin());
  }
  [[nodiscard]] bool holds(Register value) const { return place_of(value) != none; }

  void put(Register value, Register place) {
    values_[place] = value;
    occupied_ |= only(place);
  }
  void clear(Register place) {
    values_[place] = none;
    occupied_ &= ~only(place);
  }

 private:
  std::array<Register, physical::count> values_ = {};
  RegisterSet occupied_ = 0;
};

void for_each_register(RegisterSet set, const auto& visit) {
  for (; set != 0; set &= set - 1) visit(std::countr_zero(set));
}

/// What is in the registers where a block starts, given what its predecessors leave in them, of
/// which those before it are in `exits`. A parameter that gets no register is passed at its home.
///
/// A loop starts with the values that it reads most, as far as its own values leave room. So
/// spills and reloads move out of it.
Contents contents_on_entry(const Function& function, const Liveness& liveness, int block,
                           llvm::ArrayRef<int> predecessors, const std::vector<Contents>& exits);

}  // namespace plait::backend::x86
