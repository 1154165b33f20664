// Agreement with NumPy's own files is checked in tests/python/test_npy.py.

#include <gmock/gmock.h>
#include <plait/error.hpp>
#include <plait/npy.hpp>
#include <sys/resource.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <fstream>

#include "base/dtype.hpp"

namespace plait {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;
using testing::ThrowsMessage;

class Npy : public testing::Test {
 protected:
  Npy() { fs::create_directories(folder_); }
  ~Npy() override { fs::remove_all(folder_); }

  [[nodiscard]] fs::path path(const char* name) const { return folder_ / name; }
  [[nodiscard]] auto file_count() const {
    return std::distance(fs::directory_iterator(folder_), {});
  }

  [[nodiscard]] Array load_with_header(const std::string& header, const std::string& data) const {
    std::ofstream(path("made.npy"))
        << "\x93NUMPY\x01" << '\0' << static_cast<char>(header.size()) << '\0' << header << data;
    return load_npy(path("made.npy"));
  }

 private:
  fs::path folder_ = fs::temp_directory_path() / ("plait-npy-" + std::to_string(getpid()));
};

Array patterned(DType dtype, const std::vector<std::int64_t>& shape) {
  Array array = Array::allocate(dtype, shape);
  auto* const bytes = static_cast<std::uint8_t*>(array.data());
  for (std::size_t i = 0; i < array.bytes(); ++i) bytes[i] = dtype == DType::boolean ? i % 2 : i;
  return array;
}

void expect_same(const Array& actual, const Array& expected) {
  ASSERT_EQ(actual.dtype(), expected.dtype());
  ASSERT_EQ(actual.shape(), expected.shape());
  EXPECT_EQ(std::memcmp(actual.data(), expected.data(), expected.bytes()), 0);
}

TEST_F(Npy, EveryDtypeAndShapeComesBackAsSaved) {
  NamedArrays arrays;
  for (const DType dtype : all_dtypes) {
    for (const std::vector<std::int64_t>& shape :
         {std::vector<std::int64_t>{}, {5}, {2, 0, 3}, {3, 300, 70}}) {
      const Array array = patterned(dtype, shape);
      save_npy(path("a.npy"), array);
      expect_same(load_npy(path("a.npy")), array);
      arrays.emplace_back("/größe/" + std::to_string(arrays.size()) + ".npy", array);
    }
  }
  save_npz(path("a.npz"), arrays);
  const NamedArrays loaded = load_npz(path("a.npz"));
  ASSERT_EQ(loaded.size(), arrays.size());
  for (std::size_t i = 0; i < arrays.size(); ++i) {
    EXPECT_EQ(loaded[i].first, arrays[i].first);
    expect_same(loaded[i].second, arrays[i].second);
  }
}

TEST_F(Npy, AnArchiveMayBeEmpty) {
  save_npz(path("a.npz"), {});
  EXPECT_TRUE(load_npz(path("a.npz")).empty());
}

TEST_F(Npy, ReadsHeadersOfOtherWriters) {
  const Array array =
      load_with_header(R"({"shape":(2L, 3L),"fortran_order":True,"descr":"u1"})", "adbecf");
  expect_same(array, Array::from<std::uint8_t>({'a', 'b', 'c', 'd', 'e', 'f'}, {2, 3}));
}

TEST_F(Npy, AnyNonzeroByteIsTrue) {
  const Array array = load_with_header("{'descr':'|b1','fortran_order':False,'shape':()}", "\xFF");
  expect_same(array, Array::from<bool>({true}, {}));
}

TEST_F(Npy, AMalformedHeaderIsRefusedWithItsCause) {
  const std::string start = "{'descr': '<f4', 'fortran_order': False";
  const std::vector<std::pair<std::string, const char*>> cases = {
      {start + "}", "no 'shape'"},
      {start + ", 'shape': (-1,)}", "expected an extent"},
      {start + ", 'shape': (1,)", "expected }"},
      {start + ", 'descr': '<f4'}", "repeated key"},
      {start + ", 'shape': (1000000000000,)}", "takes 4000000000000 bytes, but 4 follow"},
      {start + ", 'shape': (4294967296, 4294967296)}", "too large"},
      {start + ", 'shape': (0,)}", "too long"},
      {"{'descr': '", "expected '"},
      {"{'descr': '<'}", "names no dtype"},
  };
  for (const auto& row : cases) {
    EXPECT_THAT([&] { return load_with_header(row.first, "1234"); },
                ThrowsMessage<Error>(AllOf(HasSubstr("made.npy: "), HasSubstr(row.second))));
  }
}

TEST_F(Npy, EveryTruncatedFileIsRefused) {
  save_npy(path("a.npy"), patterned(DType::f32, {3}));
  save_npz(path("a.npz"), {{"x", patterned(DType::f32, {3})}});
  for (auto size = fs::file_size(path("a.npy")); size-- > 0;) {
    fs::resize_file(path("a.npy"), size);
    EXPECT_THROW(load_npy(path("a.npy")), Error) << size;
  }
  for (auto size = fs::file_size(path("a.npz")); size-- > 0;) {
    fs::resize_file(path("a.npz"), size);
    EXPECT_THROW(load_npz(path("a.npz")), Error) << size;
  }
}

TEST_F(Npy, ARepeatedNameIsRefusedAndLeavesNoFile) {
  const NamedArrays arrays = {{"x", Array()}, {"x", Array()}};
  EXPECT_THAT([&] { save_npz(path("a.npz"), arrays); },
              ThrowsMessage<Error>(HasSubstr("two arrays are named \"x\"")));
  EXPECT_EQ(file_count(), 0);
}

TEST_F(Npy, AFailedWriteLeavesTheOldFileAndNothingElse) {
  const Array old = patterned(DType::i32, {4});
  save_npy(path("a.npy"), old);

  rlimit usual = {};
  getrlimit(RLIMIT_FSIZE, &usual);
  const rlimit small = {.rlim_cur = 1000, .rlim_max = usual.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &small);
  EXPECT_THROW(save_npy(path("a.npy"), patterned(DType::i32, {1000})), Error);
  setrlimit(RLIMIT_FSIZE, &usual);
  std::signal(SIGXFSZ, handler);

  expect_same(load_npy(path("a.npy")), old);
  EXPECT_EQ(file_count(), 1);
}

TEST_F(Npy, SavingKeepsASymbolicLinkAndThePermissions) {
  save_npy(path("a.npy"), Array());
  fs::permissions(path("a.npy"), fs::perms::owner_read | fs::perms::owner_write);
  fs::create_symlink("a.npy", path("link.npy"));
  save_npy(path("link.npy"), patterned(DType::u8, {2}));

  EXPECT_TRUE(fs::is_symlink(path("link.npy")));
  EXPECT_EQ(load_npy(path("a.npy")).size(), 2);
  EXPECT_EQ(fs::status(path("a.npy")).permissions(),
            fs::perms::owner_read | fs::perms::owner_write);
}

TEST_F(Npy, SavingFollowsALinkToAFileThatDoesNotExistYet) {
  fs::create_symlink("future.npy", path("link.npy"));
  save_npy(path("link.npy"), patterned(DType::u8, {2}));

  EXPECT_TRUE(fs::is_symlink(path("link.npy")));
  EXPECT_EQ(load_npy(path("future.npy")).size(), 2);
}

}  // namespace
}  // namespace plait
