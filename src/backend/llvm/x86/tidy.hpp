#pragma once

#include "backend/llvm/x86/opcodes.hpp"

namespace plait::backend::x86 {

/// Removes what selection has made in vain, and folds each load into its only reader:
///
///     p = lea [a + 4 * i]
///     x = vmovss [a + 4 * i]
///     y = vbroadcastss x          ->     z = vaddps w, [a + 4 * i]{1to16}
///     z = vaddps y, w
void tidy(Function& function, Opcodes& opcodes);

}  // namespace plait::backend::x86
