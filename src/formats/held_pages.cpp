#include "formats/held_pages.hpp"

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <map>
#include <mutex>
#include <utility>

#include "base/error.hpp"
#include "base/memory.hpp"
#include "platform/pages.hpp"

namespace plait {
namespace {

using platform::page_bytes;

/// Less is not worth a mapping of its own.
constexpr std::size_t least_paged_bytes = std::size_t{64} << 10;

std::size_t pages_for(std::size_t bytes) { return (bytes + page_bytes() - 1) / page_bytes(); }

/// The pages from `begin` up to `end`.
struct PageRange {
  std::size_t begin = 0;
  std::size_t end = 0;
};

/// An anonymous mapping, with a count of holders for each page. A page that has none is freed.
class PagedMemory {
 public:
  explicit PagedMemory(std::size_t size);
  PagedMemory(const PagedMemory&) = delete;
  PagedMemory& operator=(const PagedMemory&) = delete;
  ~PagedMemory();

  [[nodiscard]] std::span<std::byte> bytes() const { return bytes_; }

  [[nodiscard]] PageRange pages_touching(ByteSpan part) const {
    return {offset_of(part) / page_bytes(), pages_for(offset_of(part) + part.size())};
  }
  [[nodiscard]] PageRange pages_within(ByteSpan part) const {
    const std::size_t begin = pages_for(offset_of(part));
    return {begin, std::max(begin, (offset_of(part) + part.size()) / page_bytes())};
  }

  /// Holds nothing, and gives false, if one of the pages has been freed.
  bool hold(PageRange range) {
    const std::scoped_lock lock(mutex_);
    const std::span counts = holders_of(range);
    if (std::ranges::count(counts, 0) > 0) return false;
    for (std::uint32_t& count : counts) ++count;
    return true;
  }

  /// Holds the pages within `gap`, and fills the freed ones from `contents`, the bytes of the gap.
  void refill(ByteSpan gap, const std::byte* contents) {
    const std::scoped_lock lock(mutex_);
    const auto [begin, end] = pages_within(gap);
    for (std::size_t page = begin; page < end; ++page) {
      if (holders_[page]++ > 0) continue;
      const std::size_t offset = page * page_bytes();
      std::memcpy(&bytes_[offset], contents + (offset - offset_of(gap)), page_bytes());
    }
  }

  void release(PageRange range) {
    const std::scoped_lock lock(mutex_);
    std::size_t first_unheld = range.begin;
    for (std::size_t page = range.begin; page <= range.end; ++page) {
      if (page < range.end && --holders_[page] == 0) continue;
      if (first_unheld < page) {
        platform::discard_pages(
            {&bytes_[first_unheld * page_bytes()], (page - first_unheld) * page_bytes()});
      }
      first_unheld = page + 1;
    }
  }

 private:
  [[nodiscard]] std::size_t offset_of(ByteSpan part) const { return part.data() - bytes_.data(); }
  std::span<std::uint32_t> holders_of(PageRange range) {
    return std::span(holders_).subspan(range.begin, range.end - range.begin);
  }

  std::shared_ptr<void> mapping_;
  std::span<std::byte> bytes_;
  std::mutex mutex_;
  /// At first, whoever made it holds each page.
  std::vector<std::uint32_t> holders_;
};

using PagedPtr = std::shared_ptr<PagedMemory>;

/// All the paged memory there is.
struct PagedRegistry {
  std::mutex mutex;
  /// By their starts, from the highest down.
  std::map<const std::byte*, std::weak_ptr<PagedMemory>, std::greater<>> memories;
};

PagedRegistry& paged_registry() {
  // Never destroyed: a model may be a static that outlives it.
  static PagedRegistry* const registry = std::make_unique<PagedRegistry>().release();
  return *registry;
}

/// Null for ordinary memory.
PagedPtr paged_memory_of(ByteSpan part) {
  PagedPtr memory;  // Its destructor takes the lock, so it must outlive this one.
  const std::scoped_lock lock(paged_registry().mutex);
  const auto below = paged_registry().memories.lower_bound(part.data());
  if (below != paged_registry().memories.end()) memory = below->second.lock();
  return memory && lies_in(part, memory->bytes()) ? memory : nullptr;
}

PagedMemory::PagedMemory(std::size_t size) : mapping_(platform::map_pages(size)) {
  if (!mapping_) fail("out of memory: cannot allocate {} bytes", size);
  bytes_ = {static_cast<std::byte*>(mapping_.get()), size};
  holders_.assign(pages_for(size), 1);
}

PagedMemory::~PagedMemory() {
  const std::scoped_lock lock(paged_registry().mutex);
  paged_registry().memories.erase(bytes_.data());
}

/// What an `Owner` points to. It releases its `ranges` when it ends.
struct PageHold {
  explicit PageHold(PagedPtr paged) : memory(std::move(paged)) {}
  PageHold(const PageHold&) = delete;
  PageHold& operator=(const PageHold&) = delete;
  ~PageHold() {
    for (const PageRange range : ranges) memory->release(range);
  }

  /// As `PagedMemory::hold`.
  bool add(PageRange range) {
    ranges.emplace_back();
    if (!memory->hold(range)) return false;
    ranges.back() = range;
    return true;
  }

  PagedPtr memory;
  std::vector<PageRange> ranges;
};

}  // namespace

MappedFile allocate_pages(std::size_t size, const std::function<void(std::span<std::byte>)>& fill) {
  if (size < least_paged_bytes) {
    const std::shared_ptr<void> memory = allocate_bytes(size);
    const std::span bytes(static_cast<std::byte*>(memory.get()), size);
    fill(bytes);
    return {bytes, memory};
  }
  const auto hold = std::make_shared<PageHold>(std::make_shared<PagedMemory>(size));
  const std::span bytes = hold->memory->bytes();
  hold->ranges = {hold->memory->pages_touching(bytes)};
  platform::prefer_pages(bytes, platform::PageSize::huge);
  fill(bytes);
  // The huge pages stay. But the kernel would make new ones of the few pages that are not freed.
  platform::prefer_pages(bytes, platform::PageSize::small);
  const std::scoped_lock lock(paged_registry().mutex);
  paged_registry().memories.emplace(bytes.data(), hold->memory);
  return {bytes, hold};
}

Owner hold_only(ByteSpan part, Owner otherwise) {
  return hold_all_but(part, {}, std::move(otherwise));
}

Owner hold_all_but(ByteSpan whole, const std::vector<ByteSpan>& gaps, Owner otherwise) {
  const PagedPtr memory = paged_memory_of(whole);
  if (!memory) return otherwise;
  auto [next, end] = whole.empty() ? PageRange() : memory->pages_touching(whole);
  std::vector<PageRange> left_out = {{end, end}};
  for (const ByteSpan gap : gaps) {
    if (!gap.empty() && lies_in(gap, whole)) left_out.push_back(memory->pages_within(gap));
  }
  std::ranges::sort(left_out, {}, &PageRange::begin);

  const auto hold = std::make_shared<PageHold>(memory);
  for (const PageRange gap : left_out) {
    if (next < gap.begin && !hold->add({next, gap.begin})) {
      fail("internal error: a part of a model's file is wanted after it was freed");
    }
    next = std::max(next, gap.end);
  }
  return hold;
}

Owner hold_again(ByteSpan gap, const std::function<Array()>& contents) {
  const PagedPtr memory = paged_memory_of(gap);
  if (!memory) return nullptr;
  const auto hold = std::make_shared<PageHold>(memory);
  if (hold->add(memory->pages_within(gap))) return hold;
  const Array bytes = contents();
  if (bytes.bytes() != gap.size()) {
    fail("internal error: {} bytes were rebuilt for a weight of {}", bytes.bytes(), gap.size());
  }
  memory->refill(gap, memory_of(bytes).data());
  hold->ranges.back() = memory->pages_within(gap);
  return hold;
}

}  // namespace plait
