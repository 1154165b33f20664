#include "driver/run/given_memory.hpp"

#include <bit>
#include <functional>
#include <string>

#include "base/error.hpp"
#include "base/memory.hpp"
#include "base/mirror.hpp"
#include "formats/mapped_pages.hpp"

namespace plait::driver {
namespace {

bool overlap(std::span<const std::byte> a, std::span<const std::byte> b) {
  return !a.empty() && !b.empty() && std::less()(a.data(), b.data() + b.size()) &&
         std::less()(b.data(), a.data() + a.size());
}

}  // namespace

void require_usable_memory(const RunOptions& options, const std::vector<Array>& arguments,
                           std::size_t results) {
  const auto& outputs = options.outputs;
  if (outputs.empty() && options.workspace.empty()) return;
  if (!outputs.empty() && outputs.size() != results) {
    fail("expected room for {} outputs, but got it for {}", results, outputs.size());
  }
  if (std::bit_cast<std::uintptr_t>(options.workspace.data()) % buffer_alignment != 0) {
    fail("the workspace is not aligned to {} bytes", buffer_alignment);
  }
  for (std::size_t i = 0; i <= outputs.size(); ++i) {
    const std::span<std::byte> written = i < outputs.size() ? outputs[i] : options.workspace;
    const auto name = [&] {
      return i < outputs.size() ? fmt::format("output {}", i) : "the workspace";
    };
    for (std::size_t j = 0; j < arguments.size(); ++j) {
      // Such memory is Plait's own.
      if (Mirror::has_mirror(arguments[j]) || arguments[j].data() == nullptr) continue;
      if (overlap(written, memory_of(arguments[j]))) fail("{} overlaps input {}", name(), j);
    }
    for (std::size_t j = 0; j < i; ++j) {
      if (overlap(written, outputs[j])) fail("{} overlaps output {}", name(), j);
    }
  }
}

}  // namespace plait::driver
