#include <gmock/gmock.h>
#include <plait/plait.hpp>

#include <cstring>

#include "formats/mapped_file.hpp"
#include "readers.hpp"
#include "support/gguf_file.hpp"
#include "support/temporary_folder.hpp"

namespace plait::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

struct GgufFile : testing::Test {
  static constexpr std::uint32_t f32_type = 0, q4_0_type = 2, q2_k_type = 10;
  static constexpr std::uint32_t u8_value = 0, u32_value = 4, bool_value = 7, text_value = 8,
                                 list_value = 9;

  /// With `size`, zeros that take no room on the disk lengthen the file.
  void expect_refusal(const std::string& bytes, const char* reason, std::uint64_t size = 0) const {
    const std::filesystem::path path = folder.write("bad.gguf", bytes);
    if (size > 0) std::filesystem::resize_file(path, size);
    EXPECT_THAT([&] { load_gguf(path); },
                ThrowsMessage<Error>(AllOf(HasSubstr("bad.gguf: "), HasSubstr(reason))));
  }

  /// The `gguf` package has written it, and the values in it that the tensors must have.
  std::filesystem::path every_type = PLAIT_TEST_CASES "/gguf/every_type.gguf";
  TemporaryFolder folder;
};

TEST_F(GgufFile, EachTypeHasTheBitsThatTheGgufPackageGives) {
  const auto [metadata, tensors] = load_gguf(every_type);
  for (const std::string name :
       {"F16", "BF16", "Q8_0", "Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q4_K", "Q5_K", "Q6_K"}) {
    const Array found = tensors.at(name).to_array();
    const Array wanted = tensors.at(name + ".values").to_array();
    ASSERT_EQ(found.dtype(), DType::f32);
    ASSERT_THAT(found.shape(), ElementsAre(2, 512));
    EXPECT_EQ(std::memcmp(found.data(), wanted.data(), wanted.bytes()), 0) << name;
  }
  EXPECT_THAT(tensors.at("I32").to_vector<std::int32_t>(), ElementsAre(-1, 7));
}

TEST_F(GgufFile, GivesMetadataOfEachKind) {
  const auto metadata = load_gguf(every_type).metadata;
  EXPECT_EQ(metadata.at("general.architecture").text(), "llama");
  EXPECT_EQ(metadata.at("negative").integer(), -5);
  EXPECT_EQ(metadata.at("negative").number(), -5);
  EXPECT_EQ(std::get<std::uint64_t>(metadata.at("huge").value), UINT64_MAX);
  EXPECT_EQ(metadata.at("half").number(), 0.5);
  EXPECT_TRUE(metadata.at("yes").boolean());
  EXPECT_EQ(metadata.at("lists").list().at(0).list().at(0).text(), "é");
  EXPECT_EQ(metadata.at("lists").list().at(1).list().at(2).integer(), 3);
  EXPECT_THAT([&] { return metadata.at("half").integer(); },
              ThrowsMessage<Error>("expected an integer, but the value is a float"));
}

TEST_F(GgufFile, TakesVersion2AnotherAlignmentAndTensorsOfNoElementsOrNoAxes) {
  GgufBytes file(2, 1, 2);
  file.key("general.alignment", u32_value).number<std::uint32_t>(256);
  file.tensor("empty", {0, 64}, q4_0_type).tensor("scalar", {}, f32_type).bytes.resize(256);
  const auto tensors = load_gguf(folder.write("a.gguf", file.number(1.5F).bytes)).tensors;
  std::filesystem::resize_file(folder / "a.gguf", 0);
  EXPECT_THAT(tensors.at("empty").to_array().shape(), ElementsAre(0, 64));
  EXPECT_EQ(tensors.at("scalar").item<float>(), 1.5F);
}

TEST_F(GgufFile, SaysWhatIsWrongWithAHeader) {
  expect_refusal("", "not a GGUF file");
  expect_refusal("version https://git-lfs.github.com/spec/v1", "git lfs pull");
  expect_refusal(std::string("\2\0\0\0\0\0\0\0{}", 10), "load_safetensors");
  expect_refusal(GgufBytes(0, 0, 4).bytes, "version 4");
  expect_refusal(GgufBytes(0, 0, 3 << 24).bytes, "big-endian");
  expect_refusal(GgufBytes(0, 1).key("a", 13).bytes, "metadata \"a\": there is no value type 13");
  expect_refusal(GgufBytes(0, 1).key("a", bool_value).number('\2').bytes, "0 or 1, not 2");
  expect_refusal(
      GgufBytes(0, 2).key("a", u8_value).number('x').key("a", u8_value).number('x').bytes,
      "\"a\" comes twice");
  expect_refusal(GgufBytes(0, 1).key("general.alignment", u32_value).number(0).bytes, "positive");
  expect_refusal(GgufBytes(0, 1).key("general.alignment", text_value).text("8").bytes, "a text");
}

TEST_F(GgufFile, SaysWhatIsWrongWithATensor) {
  const auto one = [](const std::vector<std::int64_t>& shape, std::uint32_t type,
                      std::uint64_t offset = 0) {
    return GgufBytes(1, 0).tensor("w", shape, type, offset).data(128).bytes;
  };
  expect_refusal(one({256}, q2_k_type), "tensor \"w\": its type is Q2_K, but Plait reads only F32");
  expect_refusal(one({1}, 999), "number 999");
  expect_refusal(one({2, 48}, q4_0_type), "[2, 48], but the rows of Q4_0 must be a multiple of 32");
  expect_refusal(one({}, q4_0_type), "multiple of 32");
  expect_refusal(one({1, 1, 1, 1, 1}, f32_type), "5 axes");
  expect_refusal(one({-1}, f32_type), "negative");
  expect_refusal(one({1L << 32, 1L << 32}, f32_type), "too large");
  expect_refusal(one({33}, f32_type), "truncated: tensor \"w\" needs 132 bytes");
  expect_refusal(one({8}, f32_type, -32), "truncated");
  expect_refusal(one({1}, f32_type, 4), "not a multiple of 32");
  const auto two = [](const char* second) {
    return GgufBytes(2, 0).tensor("w", {16}, f32_type).tensor(second, {1}, f32_type, 32).data(64);
  };
  expect_refusal(two("v").bytes, "the one before it ends at 64");
  expect_refusal(two("w").bytes, "two tensors are named \"w\"");
}

TEST_F(GgufFile, RefusesWhatIsOversizedBeforeItIsAllocated) {
  constexpr std::uint64_t huge = 1UL << 41;
  const auto list = [] { return GgufBytes(0, 1).key("a", list_value); };
  expect_refusal(GgufBytes(huge, 0).bytes, "tensors, but the limit is 65536");
  expect_refusal(GgufBytes(0, huge).bytes, "keys, but the limit is 65536");
  expect_refusal(GgufBytes(0, 1).number(huge).bytes, "the limit is 65535");
  expect_refusal(GgufBytes(0, 1).key("a", text_value).number(UINT64_MAX).bytes, "truncated");
  expect_refusal(GgufBytes(0, 1).key("a", text_value).number(huge).bytes, "longer than", 2 * huge);
  expect_refusal(list().number(u8_value).number(UINT64_MAX).bytes, "truncated");
  expect_refusal(list().number(u8_value).number(huge).bytes, "more values than", 2 * huge);
  GgufBytes nested = list();
  for (int i = 0; i < 100; ++i) nested.number(list_value).number(1UL);
  expect_refusal(nested.bytes, "nest deeper");
  expect_refusal(GgufBytes(1, 0).tensor("w", {huge / 4}, f32_type).bytes, "memory", 2 * huge);
}

TEST_F(GgufFile, IsRefusedIfCutAnywhereAndReadOrRefusedIfItsHeaderIsCorrupted) {
  constexpr std::size_t header_bytes = 1300;
  constexpr std::size_t last_padding = 24;
  const MappedFile file = map_file(every_type);
  ASSERT_TRUE(fuzz::try_reader("gguf", file.bytes));
  for (std::size_t size = 0; size < file.bytes.size() - last_padding;
       size += size < header_bytes ? 1 : 97) {
    EXPECT_FALSE(fuzz::try_reader("gguf", file.bytes.first(size))) << size;
  }
  std::vector<std::byte> bytes(file.bytes.begin(), file.bytes.end());
  std::size_t refusals = 0;
  for (std::size_t i = 0; i < header_bytes; ++i) {
    for (const std::byte flip : {std::byte{1}, std::byte{0xff}}) {
      bytes[i] ^= flip;
      refusals += fuzz::try_reader("gguf", bytes) ? 0 : 1;
      bytes[i] ^= flip;
    }
  }
  EXPECT_GT(refusals, header_bytes);
}

}  // namespace
}  // namespace plait::test
