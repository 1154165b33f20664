#pragma once

// LLVM's table of x86 instructions. Its names are regular, so they can be put together: "VADDPSYrm"
// is `vaddps` on ymm registers, whose last source is memory.

#include <llvm/ADT/StringMap.h>
#include <llvm/ADT/Twine.h>
#include <llvm/MC/MCInstrInfo.h>
#include <llvm/MC/TargetRegistry.h>

#include "backend/llvm/x86/code.hpp"

namespace plait::backend::x86 {

inline constexpr const char* triple = "x86_64-unknown-linux-gnu";

const llvm::Target& architecture();
const llvm::MCInstrInfo& instruction_table();

/// Whether the result takes the register of the first source.
bool overwrites_source(unsigned opcode);

/// Remembers what it has looked up, so each thread needs its own.
class Opcodes {
 public:
  explicit Opcodes(bool has_avx512) : has_avx512_(has_avx512) {}

  /// Throws `Declined` if there is no such instruction, as AVX2 has no "VPMULLQYrr".
  unsigned operator()(const llvm::Twine& name);

  /// The part of a name that gives the size of its vectors.
  [[nodiscard]] const char* width(int bytes) const;
  /// The same, for an instruction that has only one size.
  [[nodiscard]] const char* single_width() const { return has_avx512_ ? "Z" : ""; }

  /// Puts memory in the place of the last source. `suffix` is "b" to broadcast it.
  void fold(Instruction& instruction, const Address& address, const char* suffix = "");
  /// Turns an FMA from the form 231, `c = a * b + c`, into 132, `a = a * b + c`, or 213, which is
  /// the same with `c` as the last source.
  void reorder_multiply_add(Instruction& instruction, llvm::StringRef form);

 private:
  bool has_avx512_;
  llvm::StringMap<unsigned> known_;
};

/// Swaps the two sources that may change places, if there are such.
bool commute(Instruction& instruction);

}  // namespace plait::backend::x86
