#include "formats/snapshot.hpp"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>

#include "base/error.hpp"
#include "formats/held_pages.hpp"
#include "runtime/cores.hpp"
#include "runtime/thread_pool.hpp"

namespace plait {
namespace {

/// Whole huge pages, so that no two threads fault on the same one.
constexpr std::size_t snapshot_piece_bytes = std::size_t{4} << 20;

/// Not a value of `errno`.
constexpr int early_end_of_file = -1;

/// Calls `fill` with each piece of new memory and its offset, on all cores.
MappedFile snapshot_in_pieces(std::size_t size, const auto& fill) {
  return allocate_pages(size, [&](std::span<std::byte> room) {
    const auto pieces =
        static_cast<std::int64_t>((size + snapshot_piece_bytes - 1) / snapshot_piece_bytes);
    const int threads = pieces > 1 ? runtime::available_cores() : 1;
    runtime::parallel_for(pieces, threads, [&](std::int64_t piece, int /*worker*/) {
      const std::size_t offset = piece * snapshot_piece_bytes;
      fill(room.subspan(offset, std::min(snapshot_piece_bytes, size - offset)), offset);
    });
  });
}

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
    snapshot = snapshot_in_pieces(file.size(), read);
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
  return snapshot_in_pieces(bytes.size(), [&](std::span<std::byte> piece, std::size_t offset) {
    std::ranges::copy(bytes.subspan(offset, piece.size()), piece.begin());
  });
}

}  // namespace plait
