#pragma once

// Moves data between the lanes of vector registers, whatever its type.

#include "backend/llvm/x86/select/writer.hpp"

namespace plait::backend::x86 {

/// Four bytes of a register, at `4 * position`. With no `source`, any will do.
struct Word {
  Register source = none;
  int position = 0;

  bool operator==(const Word&) const = default;
};

/// A register that starts with `words`, whose number is a power of two.
Register shuffle(Writer& out, llvm::SmallVector<Word, 16> words);

/// A register that starts with so many `bytes` of `source`, from a multiple of that.
Register slice(Writer& out, Register source, int offset, int bytes);
/// Whole registers, from `pieces` of at least 16 bytes each. A piece may be `none`.
Parts concatenate(Writer& out, Parts pieces, int piece_bytes);
/// The lowest element of `source`, in all of a register.
Register broadcast(Writer& out, Register source, int element, int bytes);

}  // namespace plait::backend::x86
