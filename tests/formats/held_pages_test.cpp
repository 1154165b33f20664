#include "formats/held_pages.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <plait/error.hpp>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <string>

#include "formats/snapshot.hpp"
#include "support/temporary_folder.hpp"

namespace plait {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

/// Sixteen pages of bytes that are not zero.
struct HeldPages : testing::Test {
  HeldPages() {
    for (std::size_t i = 0; i < contents.size(); ++i) contents[i] = std::byte(1 + i % 251);
    file = snapshot_of(contents);
  }

  /// From the middle of page `first` to the middle of page `last`.
  [[nodiscard]] ByteSpan part(std::size_t first, std::size_t last) const {
    return file.bytes.subspan(first * page + page / 2, (last - first) * page);
  }
  [[nodiscard]] Array original(ByteSpan bytes) const {
    return Array::view(DType::u8, {std::ssize(bytes)}, &contents[bytes.data() - file.bytes.data()]);
  }
  [[nodiscard]] bool is_intact(ByteSpan bytes) const {
    return std::ranges::equal(bytes, memory_of(original(bytes)));
  }
  /// An "x" for each page that is in memory.
  [[nodiscard]] std::string resident() const {
    std::vector<unsigned char> flags(16);
    ::mincore(const_cast<std::byte*>(file.bytes.data()), file.bytes.size(), flags.data());
    std::string text;
    for (const unsigned char flag : flags) text += (flag & 1) != 0 ? 'x' : '.';
    return text;
  }

  std::size_t page = ::sysconf(_SC_PAGESIZE);
  std::vector<std::byte> contents = std::vector<std::byte>(16 * page);
  MappedFile file;
};

TEST_F(HeldPages, APageGoesWithItsLastOwner) {
  Owner first = hold_only(part(1, 5));
  Owner overlapping = hold_only(part(3, 8));
  const Owner next = hold_only(part(8, 10));
  EXPECT_EQ(resident(), "xxxxxxxxxxxxxxxx");
  file.owner = nullptr;
  EXPECT_EQ(resident(), ".xxxxxxxxxx.....");
  first = nullptr;
  EXPECT_EQ(resident(), "...xxxxxxxx.....");
  EXPECT_TRUE(is_intact(part(3, 10)));
  overlapping = nullptr;
  EXPECT_EQ(resident(), "........xxx.....");
  EXPECT_TRUE(is_intact(part(8, 10)));
  EXPECT_THAT([&] { hold_only(part(7, 9)); }, ThrowsMessage<Error>(HasSubstr("was freed")));
}

TEST_F(HeldPages, GapsAreFilledAgain) {
  const std::vector gaps = {part(9, 14), part(1, 5), part(3, 7), part(11, 13), part(8, 8)};
  const Owner other = hold_only(part(12, 13));
  file.owner = hold_all_but(file.bytes, gaps, nullptr);
  EXPECT_EQ(resident(), "xx.....xxx..xxxx");
  std::vector<Owner> again;
  again.reserve(gaps.size());
  for (const ByteSpan gap : gaps) again.push_back(hold_again(gap, [&] { return original(gap); }));
  EXPECT_TRUE(is_intact(file.bytes));
  again.clear();
  EXPECT_EQ(resident(), "xx.....xxx..xxxx");
}

TEST_F(HeldPages, OrdinaryMemoryKeepsItsOwner) {
  const Owner owner = std::make_shared<int>();
  EXPECT_EQ(hold_only(contents, owner), owner);
}

TEST(Snapshot, AFileThatIsCutShortIsRefused) {
  const TemporaryFolder folder;
  constexpr std::size_t three_pieces = 9'000'000;
  const OpenFile file(folder.write("model", std::string(three_pieces, 'x')));
  EXPECT_EQ(std::ranges::count(snapshot_of(file).bytes, std::byte('x')), three_pieces);
  std::filesystem::resize_file(file.path(), 5'000'000);
  EXPECT_THAT([&] { snapshot_of(file); },
              ThrowsMessage<Error>(HasSubstr("model: the file was cut short while it was read")));
}

}  // namespace
}  // namespace plait
