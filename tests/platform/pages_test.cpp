#include "platform/pages.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <bit>
#include <limits>

namespace plait::platform {
namespace {

TEST(PlatformPages, DiscardingOneLeavesItsNeighbours) {
  const std::size_t page = page_bytes();
  const std::shared_ptr<void> mapping = map_pages(3 * page);
  ASSERT_NE(mapping, nullptr);
  EXPECT_EQ(std::bit_cast<std::uintptr_t>(mapping.get()) % huge_page_bytes, 0);
  const std::span bytes(static_cast<std::byte*>(mapping.get()), 3 * page);
  std::ranges::fill(bytes, std::byte{1});
  populate_pages(bytes);
  discard_pages(bytes.subspan(page, page));
  EXPECT_EQ(std::ranges::count(bytes.first(page), std::byte{1}), page);
  EXPECT_EQ(std::ranges::count(bytes.subspan(page, page), std::byte{1}), 0);
  EXPECT_EQ(std::ranges::count(bytes.last(page), std::byte{1}), page);
}

TEST(PlatformPages, TooManyGiveNull) {
  EXPECT_EQ(map_pages(std::size_t{1} << 62), nullptr);
  EXPECT_EQ(map_pages(std::numeric_limits<std::size_t>::max()), nullptr);
}

}  // namespace
}  // namespace plait::platform
