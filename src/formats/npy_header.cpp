#include "formats/npy_header.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <set>

#include "base/error.hpp"
#include "base/text.hpp"

namespace plait {
namespace {

constexpr char native_order = std::endian::native == std::endian::little ? '<' : '>';
constexpr char foreign_order = native_order == '<' ? '>' : '<';

struct TypeCode {
  std::string_view code;
  DType dtype;
};

// NumPy has no bf16, and saves an `ml_dtypes.bfloat16` as two opaque bytes.
constexpr auto type_codes = std::to_array<TypeCode>({
    {"b1", DType::boolean},
    {"i1", DType::i8},
    {"i2", DType::i16},
    {"i4", DType::i32},
    {"i8", DType::i64},
    {"u1", DType::u8},
    {"u2", DType::u16},
    {"u4", DType::u32},
    {"u8", DType::u64},
    {"f2", DType::f16},
    {"V2", DType::bf16},
    {"f4", DType::f32},
    {"f8", DType::f64},
});

std::string_view describe_foreign_kind(char kind) {
  switch (kind) {
    case 'O': return "pickled Python objects";
    case 'c': return "complex numbers";
    case 'S':
    case 'U': return "strings";
    case 'M':
    case 'm': return "dates or times";
    default: return "elements";
  }
}

/// Takes a description such as "<f4": a byte order, a kind and a width.
void set_type(NpyHeader& header, std::string_view description) {
  const std::size_t start = description.find_first_not_of("<>|=");
  if (start == std::string_view::npos) fail("the npy header names no dtype");
  const std::string_view code = description.substr(start);
  const auto* const row = std::ranges::find(type_codes, code, &TypeCode::code);
  if (row == type_codes.end()) {
    fail("the array holds {} (NumPy's dtype '{}'), which Plait does not read",
         describe_foreign_kind(code.front()), description);
  }
  header.dtype = row->dtype;
  header.swapped = description.front() == foreign_order;
}

/// Reads the few kinds of Python literal that a header has.
class LiteralReader {
 public:
  explicit LiteralReader(std::string_view text) : rest_(text) {}

  bool accept(std::string_view token) {
    skip_spaces();
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!accept(token)) fail_expecting(token);
  }

  /// Calls `read_item` for each item between the brackets. A comma may follow the last.
  template <class ReadItem>
  void items(std::string_view open, std::string_view close, ReadItem read_item) {
    expect(open);
    while (!accept(close)) {
      read_item();
      if (!accept(",")) return expect(close);
    }
  }

  std::string_view string() {
    for (const std::string_view quote : {"'", "\""}) {
      if (!accept(quote)) continue;
      const std::string_view text = rest_.substr(0, rest_.find(quote));
      rest_.remove_prefix(text.size());
      expect(quote);
      return text;
    }
    fail_expecting("a string");
  }

  bool boolean() {
    if (accept("True")) return true;
    if (accept("False")) return false;
    fail_expecting("True or False");
  }

  std::int64_t extent() {
    skip_spaces();
    std::int64_t value = 0;
    const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), value);
    if (error != std::errc() || value < 0) fail_expecting("an extent");
    rest_.remove_prefix(end - rest_.data());
    accept("L");  // Python 2 marked its long integers.
    return value;
  }

 private:
  void skip_spaces() {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
  }

  [[noreturn]] static void fail_expecting(std::string_view what) {
    fail("the npy header is malformed: expected {}", what);
  }

  std::string_view rest_;
};

std::string python_tuple(const std::vector<std::int64_t>& shape) {
  const std::string items = join(shape, ", ", [](std::int64_t n) { return std::to_string(n); });
  return fmt::format("({}{})", items, shape.size() == 1 ? "," : "");
}

}  // namespace

NpyHeader parse_npy_header(std::string_view text) {
  NpyHeader header;
  std::set<std::string_view> missing = {"descr", "fortran_order", "shape"};
  LiteralReader reader(text);
  reader.items("{", "}", [&] {
    const std::string_view key = reader.string();
    if (missing.erase(key) == 0) fail("the npy header has an unknown or repeated key");
    reader.expect(":");
    if (key == "descr") {
      if (reader.accept("[")) fail("the array has a structured dtype, which Plait does not read");
      set_type(header, reader.string());
    } else if (key == "fortran_order") {
      header.column_major = reader.boolean();
    } else {
      reader.items("(", ")", [&] { header.shape.push_back(reader.extent()); });
    }
  });
  if (!missing.empty()) fail("the npy header has no '{}'", *missing.begin());
  return header;
}

std::string npy_prefix(const Array& array) {
  constexpr std::size_t alignment = 64;
  constexpr std::size_t version_and_length_bytes = 4;
  constexpr std::size_t longest_version_1_header = 0xFFFF;

  const char order = byte_size(array.dtype()) == 1 ? '|' : native_order;
  const auto* const row = std::ranges::find(type_codes, array.dtype(), &TypeCode::dtype);
  std::string header = fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': {}, }}",
                                   order, row->code, python_tuple(array.shape()));
  const std::size_t unpadded = npy_magic.size() + version_and_length_bytes + header.size();
  header.append(alignment - 1 - unpadded % alignment, ' ').push_back('\n');
  if (header.size() > longest_version_1_header) {
    fail("{} axes are too many for npy", array.shape().size());
  }

  const std::string version_and_length = {1, 0, static_cast<char>(header.size() & 0xFF),
                                          static_cast<char>(header.size() >> 8)};
  return std::string(npy_magic) + version_and_length + header;
}

}  // namespace plait
