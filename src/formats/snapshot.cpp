#include "formats/snapshot.hpp"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>

#include "base/error.hpp"
#include "formats/fill_pages.hpp"
#include "runtime/cores.hpp"

namespace plait {
namespace {

/// Not a value of `errno`.
constexpr int early_end_of_file = -1;

/// Gives 0, `early_end_of_file` or an `errno`.
int read_piece(const OpenFile& file, std::span<std::byte> piece, std::size_t offset) {
  for (std::size_t done = 0; done < piece.size();) {
    const ssize_t step = ::pread(file.number(), &piece[done], piece.size() - done,
                                 static_cast<off_t>(offset + done));
    if (step == 0) return early_end_of_file;
    if (step < 0 && errno != EINTR) return errno;
    done += std::max<ssize_t>(step, 0);
  }
  return 0;
}

}  // namespace

MappedFile snapshot_of(const OpenFile& file) {
  std::atomic<int> failure = 0;
  const auto read = [&](std::span<std::byte> piece, std::size_t offset) {
    if (failure != 0) return;
    if (const int error = read_piece(file, piece, offset)) failure = error;
  };
  MappedFile snapshot;
  try {
    snapshot = fill_pages(file.size(), runtime::available_cores(), read);
  } catch (const Error& error) {
    fail("{}: {}", file.path().string(), error.what());
  }
  if (failure == early_end_of_file) {
    fail("{}: the file was cut short while it was read: it had {} bytes", file.path().string(),
         file.size());
  }
  if (failure != 0) {
    errno = failure;
    file.fail_to("read");
  }
  return snapshot;
}

MappedFile snapshot_of(std::span<const std::byte> bytes) {
  const auto copy = [&](std::span<std::byte> piece, std::size_t offset) {
    std::ranges::copy(bytes.subspan(offset, piece.size()), piece.begin());
  };
  return fill_pages(bytes.size(), runtime::available_cores(), copy);
}

}  // namespace plait
