#pragma once

#include <llvm/ADT/BitVector.h>

#include "backend/llvm/x86/code.hpp"

namespace plait::backend::x86 {

/// Where each virtual register is defined, read and live. A *position* numbers the instructions
/// through all blocks. Each block has one more, at its end, where its edges read their arguments.
class Liveness {
 public:
  /// Throws `Declined` for a function whose sets would take too much memory.
  explicit Liveness(const Function& function);

  /// Of a block, or of the end of the last.
  [[nodiscard]] int start_of(int block) const { return starts_[block]; }
  /// In rising order.
  [[nodiscard]] llvm::ArrayRef<int> uses_of(Register value) const { return uses_[value]; }
  [[nodiscard]] bool is_defined_in(Register value, const Loop& loop) const {
    return blocks_[value] >= loop.header && blocks_[value] < loop.end;
  }

  /// These two are false for a constant, for a block's own parameters, and for a mere argument.
  [[nodiscard]] bool is_live_in(Register value, int block) const {
    return bits_[value] != none && live_in_[block].test(bits_[value]);
  }
  [[nodiscard]] bool is_live_out(Register value, int block) const;

  /// The most registers of a bank that a loop needs at once: for the values that it defines, and
  /// for what its calls clobber.
  [[nodiscard]] int pressure(int loop, Bank bank) const {
    return pressures_[loop][static_cast<int>(bank)];
  }

 private:
  void find_uses();
  void find_live_sets();
  void measure_pressure(int block, std::vector<int>& marks);

  const Function& function_;
  std::vector<int> starts_;
  std::vector<llvm::SmallVector<int, 2>> uses_;
  /// Where each value is defined.
  std::vector<int> blocks_;
  /// Only the values that leave their blocks have a bit in the sets.
  std::vector<int> bits_;
  std::vector<Register> values_of_bits_;
  std::vector<llvm::BitVector> live_in_;
  std::vector<std::array<int, banks.size()>> pressures_;
};

/// The registers of a bank that may be allocated.
RegisterSet registers_of(Bank bank, const Function& function);

}  // namespace plait::backend::x86
