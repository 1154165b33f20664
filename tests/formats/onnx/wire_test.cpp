#include "formats/onnx/proto/wire.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <set>
#include <vector>

namespace plait::onnx::wire {
namespace {

using namespace std::string_literals;

/// The copy has no spare byte after it, so that AddressSanitizer sees a read past the end.
std::size_t count_fields(std::string_view message) {
  const std::vector<char> exact(message.begin(), message.end());
  std::size_t count = 0;
  for ([[maybe_unused]] const Field& field : Fields({exact.data(), exact.size()})) ++count;
  return count;
}

TEST(Wire, WritesTheBytesOfTheSpecification) {
  EXPECT_EQ(Writer().add_integer(1, 150).finish(), "\x08\x96\x01");
  EXPECT_EQ(Writer().add_integer(1, -2).finish(), "\x08\xfe\xff\xff\xff\xff\xff\xff\xff\xff\x01");
  EXPECT_EQ(Writer().add_bytes(2, "hi").finish(), "\x12\x02hi");
  EXPECT_EQ(Writer().add_float(16, 1).finish(), "\x85\x01\x00\x00\x80\x3f"s);
  EXPECT_EQ(Writer().add_message(3, Writer()).finish(), "\x1a\x00"s);
}

TEST(Wire, ReadsIntegersOfEveryLength) {
  constexpr std::uint32_t highest_number = (1U << 29) - 1;
  for (int bit = 0; bit < 64; ++bit) {
    const auto power = static_cast<std::int64_t>(std::uint64_t{1} << bit);
    for (const std::int64_t value : {power, ~power, ~-(power | 1)}) {
      const std::string message = Writer().add_integer(highest_number, value).finish();
      const Field field = *Fields(message);
      EXPECT_EQ(field.key, varint(highest_number));
      EXPECT_EQ(field.integer, value);
      EXPECT_EQ(field.whole, message);
    }
  }
}

TEST(Wire, ReadsAVarintThatIsPadded) { EXPECT_EQ((*Fields("\x08\x85\x80\x00"s)).integer, 5); }

TEST(Wire, FindsOnlyADelimitedField) {
  const std::string message =
      Writer().add_integer(1, 7).add_bytes(2, "").add_bytes(1, "a").finish();
  EXPECT_EQ(find_bytes(message, 1), "a");
  EXPECT_EQ(find_bytes(message, 2), "");
  EXPECT_EQ(find_bytes(message, 3), std::nullopt);
}

TEST(Wire, RefusesAMessageThatIsCutInsideAField) {
  std::string message;
  std::set<std::size_t> starts;
  for (const std::string& field :
       {Writer().add_integer(300, -1).finish(), Writer().add_float(2, 1).finish(),
        Writer().add_bytes(3, std::string(200, 'x')).finish(), "\x21"s + "12345678"}) {
    starts.insert(message.size());
    message += field;
  }
  EXPECT_EQ(count_fields(message), 4);
  std::size_t whole_fields = 0;
  for (std::size_t length = 0; length < message.size(); ++length) {
    if (starts.contains(length)) {
      EXPECT_EQ(count_fields(message.substr(0, length)), whole_fields++);
    } else {
      EXPECT_THROW(count_fields(message.substr(0, length)), Truncated) << length;
    }
  }
}

TEST(Wire, RefusesALengthThatWouldWrapAround) {
  for (const std::size_t length : {(std::size_t{1} << 32) + 1, std::size_t{1} << 63, SIZE_MAX}) {
    EXPECT_THROW(count_fields(Writer().add_header(1, length).finish() + "x"), Truncated);
  }
}

TEST(Wire, RefusesOverlongVarintsAndBadKeys) {
  const std::string eleven_bytes = std::string(10, '\x80') + '\x01';
  for (const std::string& message : {"\x08" + eleven_bytes, "\x0a" + eleven_bytes, eleven_bytes,
                                     "\x88\x80\x80\x80\x10\x01"s,  // A key of 33 bits.
                                     "\x00\x01"s,                  // Field 0.
                                     "\x0b\x0c"s, "\x0c"s, "\x0e\x01"s, "\x0f\x01"s}) {
    EXPECT_THAT([&] { count_fields(message); },
                testing::ThrowsMessage<Malformed>(testing::HasSubstr("not protobuf")));
  }
}

}  // namespace
}  // namespace plait::onnx::wire
