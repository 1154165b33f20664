#pragma once

// A kernel as an outline and the numbers in it: those that could as well be arguments.

#include <cstddef>
#include <cstdint>
#include <vector>

#include "loop/program.hpp"

namespace plait::loop {

struct KernelNumbers {
  /// A hash of all else. Kernels with one outline have their numbers and symbols in the same
  /// places.
  std::size_t outline = 0;
  /// The constants and coefficients of its expressions, but for those that decide how a vector is
  /// loaded, and the divisors within loops.
  std::vector<std::int64_t> numbers;
  /// Of each symbol, in order of declaration.
  std::vector<sym::Bounds> bounds;
};

KernelNumbers numbers_of(Routine& kernel);

/// Puts expressions of equal values in the place of the kernel's numbers, and gives its symbols
/// `bounds`, which must include their own.
void replace_numbers(Routine& kernel, const std::vector<Expr>& numbers,
                     const std::vector<sym::Bounds>& bounds);

/// Calls `visit` on each instruction within `block`, an outer one before those in it.
template <class Visit>
void for_each_instruction(Block& block, const Visit& visit) {
  for (Instruction& instruction : block) {
    visit(instruction);
    const auto enter = [&](auto& op) {
      if constexpr (requires { op.body; }) for_each_instruction(op.body, visit);
      if constexpr (requires { op.then_block; }) {
        for_each_instruction(op.then_block, visit);
        for_each_instruction(op.else_block, visit);
      }
    };
    std::visit(enter, instruction.operation);
  }
}

}  // namespace plait::loop
