#pragma once

// Protobuf's wire format. A message is a list of fields, each a key and then a value:
//
//     08 96 01          field 1, the varint 150
//     12 02 68 69       field 2, the delimited bytes "hi"

#include <plait/error.hpp>

#include <bit>
#include <cstdint>
#include <cstring>
#include <iterator>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>

namespace plait::onnx::wire {

// The key of a field: its number, as in onnx.proto, together with its encoding.
constexpr std::uint32_t varint(std::uint32_t number) { return number << 3; }
constexpr std::uint32_t fixed64(std::uint32_t number) { return number << 3 | 1; }
constexpr std::uint32_t delimited(std::uint32_t number) { return number << 3 | 2; }
constexpr std::uint32_t fixed32(std::uint32_t number) { return number << 3 | 5; }

struct Malformed : Error {
  explicit Malformed(const char* cause = "it is corrupt, or not protobuf at all") : Error(cause) {}
};
struct Truncated : Malformed {
  Truncated() : Malformed("it is truncated or corrupt: a field runs past the end") {}
};

inline std::string_view as_message(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

// Each of these removes a value from the front of `bytes`.

inline std::uint64_t take_varint(std::string_view& bytes) {
  constexpr std::size_t longest = 10;
  std::uint64_t value = 0;
  for (std::size_t i = 0; i < longest; ++i) {
    if (i == bytes.size()) throw Truncated();
    const auto byte = static_cast<std::uint8_t>(bytes[i]);
    value |= std::uint64_t{byte & 0x7fU} << (7 * i);
    if (byte < 0x80) {
      bytes.remove_prefix(i + 1);
      return value;
    }
  }
  throw Malformed();
}

inline std::string_view take_bytes(std::string_view& bytes, std::uint64_t count) {
  if (count > bytes.size()) throw Truncated();
  const std::string_view taken = bytes.substr(0, count);
  bytes.remove_prefix(count);
  return taken;
}

inline float take_float(std::string_view& bytes) {
  static_assert(std::endian::native == std::endian::little);
  float value = 0;
  std::memcpy(&value, take_bytes(bytes, sizeof value).data(), sizeof value);
  return value;
}

struct Field {
  std::uint32_t key = 0;
  /// The value of a varint.
  std::int64_t integer = 0;
  /// The value of any other field.
  std::string_view bytes;
  /// The field as it is stored, from its key on.
  std::string_view whole;

  [[nodiscard]] std::uint32_t number() const { return key >> 3; }
  [[nodiscard]] bool is_varint() const { return key == varint(number()); }
  [[nodiscard]] bool is_delimited() const { return key == delimited(number()); }
};

inline Field take_field(std::string_view& bytes) {
  const std::string_view start = bytes;
  const std::uint64_t key = take_varint(bytes);
  Field field = {.key = static_cast<std::uint32_t>(key)};
  if (field.key != key || field.number() == 0) throw Malformed();
  switch (key & 7) {
    case varint(0): field.integer = static_cast<std::int64_t>(take_varint(bytes)); break;
    case fixed64(0): field.bytes = take_bytes(bytes, 8); break;
    case delimited(0): field.bytes = take_bytes(bytes, take_varint(bytes)); break;
    case fixed32(0): field.bytes = take_bytes(bytes, 4); break;
    default: throw Malformed();  // ONNX has no groups.
  }
  field.whole = start.substr(0, start.size() - bytes.size());
  return field;
}

/// The fields of a message, for a range-based `for`. It throws `Malformed` on reaching a bad one.
class Fields {
 public:
  explicit Fields(std::string_view message) : rest_(message) { ++*this; }

  [[nodiscard]] Fields begin() const { return *this; }
  [[nodiscard]] static std::default_sentinel_t end() { return {}; }
  const Field& operator*() const { return field_; }
  void operator++() { field_ = rest_.empty() ? Field() : take_field(rest_); }
  bool operator==(std::default_sentinel_t) const { return field_.key == 0; }

 private:
  std::string_view rest_;
  Field field_;
};

/// The bytes of the first delimited field that has this number.
inline std::optional<std::string_view> find_bytes(std::string_view message, std::uint32_t number) {
  for (const Field& field : Fields(message)) {
    if (field.key == delimited(number)) return field.bytes;
  }
  return std::nullopt;
}

/// Writes a message, as in `Writer().add_integer(1, 150).add_bytes(2, "hi").finish()`.
class Writer {
 public:
  Writer& add_integer(std::uint32_t number, std::int64_t value) {
    put_varint(varint(number));
    put_varint(static_cast<std::uint64_t>(value));
    return *this;
  }
  Writer& add_float(std::uint32_t number, float value) {
    put_varint(fixed32(number));
    return add_encoded({reinterpret_cast<const char*>(&value), sizeof value});
  }
  Writer& add_bytes(std::uint32_t number, std::string_view value) {
    return add_header(number, value.size()).add_encoded(value);
  }
  Writer& add_message(std::uint32_t number, const Writer& message) {
    return add_bytes(number, message.bytes_);
  }
  /// What comes before the `length` bytes of a delimited field.
  Writer& add_header(std::uint32_t number, std::size_t length) {
    put_varint(delimited(number));
    put_varint(length);
    return *this;
  }
  Writer& add_encoded(std::string_view encoded) {
    bytes_ += encoded;
    return *this;
  }

  /// Leaves the writer empty.
  [[nodiscard]] std::string finish() { return std::exchange(bytes_, {}); }

 private:
  void put_varint(std::uint64_t value) {
    for (; value >= 0x80; value >>= 7) bytes_ += static_cast<char>(value | 0x80);
    bytes_ += static_cast<char>(value);
  }

  std::string bytes_;
};

}  // namespace plait::onnx::wire
