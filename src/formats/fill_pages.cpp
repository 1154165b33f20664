#include "formats/fill_pages.hpp"

#include <algorithm>
#include <atomic>
#include <chrono>

#include "base/memory.hpp"
#include "formats/held_pages.hpp"
#include "platform/pages.hpp"
#include "runtime/thread_pool.hpp"

namespace plait {
namespace {

/// A huge page, so that no two threads fault on the same one.
constexpr std::size_t filled_piece_bytes = platform::huge_page_bytes;

/// A huge page comes in a tenth of this, unless the kernel must first compact memory, or is a guest
/// that has given its free huge pages back to the host. As many small ones take about half of it.
constexpr std::chrono::microseconds slow_huge_page(1500);
/// One may be slow only because the thread has lost its core.
constexpr int most_slow_pages_in_a_row = 4;

/// Takes huge pages for as long as they come faster than small ones would.
class PageSupply {
 public:
  explicit PageSupply(std::span<std::byte> room) : room_(room) {}

  void bring_in(std::span<std::byte> piece) {
    if (room_.size() <= most_slow_pages_in_a_row * filled_piece_bytes) return;
    if (takes_small_pages_) {
      platform::populate_pages(piece);
      return;
    }
    const auto start = std::chrono::steady_clock::now();
    *static_cast<volatile std::byte*>(piece.data()) = std::byte{0};
    if (std::chrono::steady_clock::now() - start < slow_huge_page) {
      slow_pages_ = 0;
    } else if (++slow_pages_ == most_slow_pages_in_a_row) {
      platform::prefer_pages(room_, platform::PageSize::small);
      takes_small_pages_ = true;
    }
  }

 private:
  std::span<std::byte> room_;
  std::atomic<int> slow_pages_ = 0;
  std::atomic<bool> takes_small_pages_ = false;
};

}  // namespace

MappedFile fill_pages(std::size_t size, int threads, const PieceFiller& fill) {
  return allocate_pages(size, [&](std::span<std::byte> room) {
    PageSupply supply(room);
    const auto pieces =
        static_cast<std::int64_t>((size + filled_piece_bytes - 1) / filled_piece_bytes);
    runtime::parallel_for(pieces, pieces > 1 ? threads : 1, [&](std::int64_t i, int /*worker*/) {
      const std::size_t offset = i * filled_piece_bytes;
      const std::span piece = room.subspan(offset, std::min(filled_piece_bytes, size - offset));
      supply.bring_in(piece);
      fill(piece, offset);
    });
  });
}

std::vector<Array> copies_and_zeros(const std::vector<Array>& copied,
                                    const std::vector<Array>& cleared, int threads) {
  std::vector<Array> arrays = copied;
  arrays.insert(arrays.end(), cleared.begin(), cleared.end());
  std::vector<std::size_t> starts = {0};
  for (const Array& array : arrays) {
    starts.push_back(starts.back() + aligned_size(std::max<std::size_t>(array.bytes(), 1)));
  }
  std::vector<ByteSpan> sources(arrays.size());
  std::ranges::transform(copied, sources.begin(), memory_of);

  const auto fill = [&](std::span<std::byte> piece, std::size_t offset) {
    for (auto i = std::ranges::upper_bound(starts, offset) - starts.begin() - 1; !piece.empty();
         ++i) {
      const std::span part = piece.first(std::min(piece.size(), starts[i + 1] - offset));
      const ByteSpan rest = sources[i].subspan(std::min(offset - starts[i], sources[i].size()));
      const std::size_t count = std::min(rest.size(), part.size());
      std::ranges::copy(rest.first(count), part.begin());
      std::fill(part.data() + count, part.data() + part.size(), std::byte{0});
      piece = piece.subspan(part.size());
      offset += part.size();
    }
  };
  const MappedFile block = fill_pages(starts.back(), threads, fill);
  for (std::size_t i = 0; i < arrays.size(); ++i) {
    arrays[i] = view_of_part(arrays[i], &block.bytes[starts[i]], block.owner);
  }
  return arrays;
}

}  // namespace plait
