#include "formats/snapshot.hpp"

#include <algorithm>
#include <atomic>
#include <exception>

#include "base/error.hpp"
#include "formats/fill_pages.hpp"
#include "runtime/cores.hpp"

namespace plait {

MappedFile snapshot_of(const OpenFile& file) {
  std::atomic<bool> has_failed = false;
  std::exception_ptr first_failure;
  const auto read = [&](std::span<std::byte> piece, std::size_t offset) {
    if (has_failed) return;
    try {
      file.read(piece, offset);
    } catch (...) {
      if (!has_failed.exchange(true)) first_failure = std::current_exception();
    }
  };
  MappedFile snapshot;
  try {
    snapshot = fill_pages(file.size(), runtime::available_cores(), read);
  } catch (const Error& error) {
    fail("{}: {}", file.path().string(), error.what());
  }
  if (first_failure) std::rethrow_exception(first_failure);
  return snapshot;
}

MappedFile snapshot_of(std::span<const std::byte> bytes) {
  const auto copy = [&](std::span<std::byte> piece, std::size_t offset) {
    std::ranges::copy(bytes.subspan(offset, piece.size()), piece.begin());
  };
  return fill_pages(bytes.size(), runtime::available_cores(), copy);
}

}  // namespace plait
