#include "platform/file.hpp"

#include <gtest/gtest.h>
#include <sys/stat.h>

#include <array>
#include <filesystem>
#include <string_view>

#include "platform/paths.hpp"
#include "support/temporary_folder.hpp"

namespace plait::platform {
namespace {

namespace fs = std::filesystem;

struct PlatformFiles : testing::Test {
  static void write(const File& file, std::string_view text) {
    file.write(std::as_bytes(std::span(text)));
  }

  TemporaryFolder folder;
};

TEST_F(PlatformFiles, CreatingLeavesAnExistingFileAloneAndAppendingAddsToIt) {
  write(File(folder / "a", File::Mode::create), "one");
  const File again(folder / "a", File::Mode::create);
  EXPECT_EQ(again.open_error(), std::errc::file_exists);
  EXPECT_THROW(write(again, "lost"), std::system_error);
  write(File(folder / "a", File::Mode::append), " two");
  EXPECT_EQ(folder.read("a"), "one two");
}

TEST_F(PlatformFiles, AReadFallsShortOnlyAtTheEnd) {
  const File file(folder.write("a", "abcde"), File::Mode::read);
  std::array<std::byte, 3> bytes = {};
  EXPECT_EQ(file.read(bytes, 1), 3);
  EXPECT_EQ(bytes[0], std::byte('b'));
  EXPECT_EQ(file.read(bytes, 4), 1);
  EXPECT_EQ(file.read_start(2), "ab");
  EXPECT_EQ(file.read_start(99), "abcde");
}

TEST_F(PlatformFiles, AMappingOutlivesItsFile) {
  const auto mapping = File(folder.write("a", "abc"), File::Mode::read).map();
  remove_file(folder / "a");
  EXPECT_EQ(std::string_view(static_cast<const char*>(mapping.get()), 3), "abc");
}

TEST_F(PlatformFiles, ASharedFolderOpensNoLinkPipeOrFolder) {
  fs::create_symlink(folder.write("a", "abc"), folder / "link");
  fs::create_directory(folder / "folder");
  ASSERT_EQ(mkfifo((folder / "pipe").c_str(), S_IRWXU), 0);
  for (const char* name : {"link", "pipe", "folder"}) {
    EXPECT_TRUE(File(folder / name, File::Mode::read).is_open()) << name;
    for (const File::Mode mode : {File::Mode::read, File::Mode::append}) {
      const File file(folder / name, mode, File::Folder::shared);
      EXPECT_FALSE(file.is_open() || file.is_trusted() || file.try_lock()) << name;
    }
  }
}

TEST_F(PlatformFiles, ANewFileInASharedFolderIsPrivate) {
  EXPECT_TRUE(File(folder / "a", File::Mode::create, File::Folder::shared).is_trusted());
  EXPECT_EQ(fs::status(folder / "a").permissions(), fs::perms::owner_read | fs::perms::owner_write);
}

TEST_F(PlatformFiles, ALockLastsUntilItsFileIsClosed) {
  const File other(folder.write("a", ""), File::Mode::write);
  {
    const File holder(folder / "a", File::Mode::write);
    ASSERT_TRUE(holder.try_lock());
    EXPECT_FALSE(other.try_lock());
  }
  EXPECT_TRUE(other.try_lock());
}

TEST_F(PlatformFiles, ALinkHasAStatusOfItsOwnAndAFolderIsNotRemoved) {
  fs::create_symlink("nowhere", folder / "link");
  fs::create_directory(folder / "folder");
  EXPECT_TRUE(status_of(folder / "link"));
  remove_file(folder / "link");
  remove_file(folder / "folder");
  EXPECT_FALSE(status_of(folder / "link"));
  EXPECT_TRUE(fs::exists(folder / "folder"));
}

}  // namespace
}  // namespace plait::platform
