// libFuzzer's target. PLAIT_FUZZ_READER says which reader it is for.

#include <cstdint>
#include <cstdlib>

#include "readers.hpp"

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer calls it by this name.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static const char* const reader = std::getenv("PLAIT_FUZZ_READER");
  plait::fuzz::try_reader(reader != nullptr ? reader : "onnx",
                          std::as_bytes(std::span(data, size)));
  return 0;
}
