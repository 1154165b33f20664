// <cfenv> would also save and load the x87 unit, which takes as long as a small model's kernel.

#include "base/float_mode.hpp"

namespace plait {
namespace {

#if defined(__x86_64__)

constexpr std::uint64_t default_mode = 0x1f80;
constexpr std::uint64_t exception_flags = 0x3f;

std::uint64_t read_float_state() { return __builtin_ia32_stmxcsr(); }
void write_float_state(std::uint64_t state) { __builtin_ia32_ldmxcsr(state); }

#else

// The control register is the low half, and the status register the high one.
constexpr std::uint64_t default_mode = 0;
constexpr std::uint64_t exception_flags = ~std::uint64_t{0} << 32;

std::uint64_t read_float_state() {
  std::uint64_t control = 0;
  std::uint64_t status = 0;
  asm volatile("mrs %0, fpcr\nmrs %1, fpsr" : "=r"(control), "=r"(status));
  return status << 32 | control;
}

void write_float_state(std::uint64_t state) {
  asm volatile("msr fpcr, %0\nmsr fpsr, %1" : : "r"(state & ~exception_flags), "r"(state >> 32));
}

#endif

}  // namespace

DefaultFloatMode::DefaultFloatMode() : found_(read_float_state()) {
  if ((found_ & ~exception_flags) != default_mode) write_float_state(default_mode);
}

DefaultFloatMode::~DefaultFloatMode() {
  if (read_float_state() != found_) write_float_state(found_);
}

}  // namespace plait
