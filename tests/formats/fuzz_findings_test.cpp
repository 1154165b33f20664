#include <gtest/gtest.h>

#include <filesystem>

#include "formats/mapped_file.hpp"
#include "readers.hpp"

namespace plait {
namespace {

/// A file's folder is its reader's name. One that is valid has a name that says so.
TEST(FuzzFindings, AreReadOrRefused) {
  int count = 0;
  for (const auto& entry :
       std::filesystem::recursive_directory_iterator(PLAIT_TEST_CASES "/fuzz")) {
    if (!entry.is_regular_file()) continue;
    const std::filesystem::path& path = entry.path();
    const bool is_valid = path.filename().string().starts_with("valid");
    EXPECT_EQ(fuzz::try_reader(path.parent_path().filename().string(), map_file(path).bytes),
              is_valid)
        << path;
    ++count;
  }
  EXPECT_GT(count, 0);
}

}  // namespace
}  // namespace plait
