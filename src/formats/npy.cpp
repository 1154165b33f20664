#include "formats/npy.hpp"

#include <plait/npy.hpp>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/error.hpp"
#include "base/text.hpp"
#include "formats/atomic_file.hpp"
#include "formats/lfs_pointer.hpp"
#include "formats/mapped_file.hpp"
#include "formats/npy_header.hpp"

namespace plait {
namespace {

/// Far above any real header; a compressed archive could otherwise claim gigabytes of one.
constexpr std::size_t longest_header = std::size_t{1} << 20;

std::span<std::byte> bytes_of(Array& array) {
  return {static_cast<std::byte*>(array.data()), array.bytes()};
}

std::string read_text(NpySource& source, std::size_t length) {
  if (length > source.remaining) fail("the file is truncated: it ends within its npy header");
  std::string text(length, '\0');
  source.read(std::as_writable_bytes(std::span(text)));
  source.remaining -= length;
  return text;
}

std::size_t read_little_endian(NpySource& source, std::size_t bytes) {
  std::size_t value = 0;
  const std::string text = read_text(source, bytes);
  for (std::size_t i = bytes; i-- > 0;) value = value << 8 | static_cast<unsigned char>(text[i]);
  return value;
}

NpyHeader read_header(NpySource& source) {
  if (source.remaining == 0) fail("the file is empty");
  const std::string magic =
      read_text(source, std::min<std::uint64_t>(source.remaining, npy_magic.size()));
  if (magic.starts_with("PK")) fail("this is an npz archive, not an npy file");
  if (magic.starts_with('\x80')) fail("this is a pickled Python object, which Plait does not read");
  if (magic != npy_magic) fail("this is not an npy file");

  const std::size_t major = read_little_endian(source, 1);
  const std::size_t minor = read_little_endian(source, 1);
  if (major < 1 || major > 3) fail("npy version {}.{} is not supported", major, minor);
  const std::size_t length = read_little_endian(source, major == 1 ? 2 : 4);
  if (length > longest_header) fail("the npy header is malformed: it claims {} bytes", length);
  return parse_npy_header(read_text(source, length));
}

void swap_byte_order(Array& array) {
  const std::span<std::byte> bytes = bytes_of(array);
  const std::size_t width = byte_size(array.dtype());
  for (std::size_t i = 0; i < bytes.size(); i += width) {
    std::ranges::reverse(bytes.subspan(i, width));
  }
}

/// NumPy takes any nonzero byte for true; Plait's kernels need a 1.
void normalize_booleans(Array& array) {
  for (std::byte& byte : bytes_of(array)) byte = std::min(byte, std::byte{1});
}

Array from_column_major(const Array& stored) {
  Array result = Array::allocate(stored.dtype(), stored.shape());
  const auto width = static_cast<std::int64_t>(byte_size(stored.dtype()));
  for (std::int64_t source = 0; source < stored.size(); ++source) {
    std::int64_t target = 0;
    std::int64_t rest = source;
    for (const std::int64_t extent : stored.shape()) {
      target = target * extent + rest % extent;
      rest /= extent;
    }
    std::memcpy(static_cast<std::byte*>(result.data()) + target * width,
                static_cast<const std::byte*>(stored.data()) + source * width, width);
  }
  return result;
}

Array to_f32(const std::string& name, const Array& array) {
  const std::vector<double> wide = array.to_vector<double>();
  const std::vector<float> narrow(wide.begin(), wide.end());
  for (std::size_t i = 0; i < wide.size(); ++i) {
    if (std::isinf(narrow[i]) == std::isinf(wide[i])) continue;
    fail("\"{}\" must be f32, and its element {} is too large for that: {}", name, i, wide[i]);
  }
  return Array::from(narrow, array.shape());
}

Array to_i64(const Array& array) {
  const std::vector<std::int32_t> narrow = array.to_vector<std::int32_t>();
  return Array::from(std::vector<std::int64_t>(narrow.begin(), narrow.end()), array.shape());
}

}  // namespace

Array read_npy(NpySource source) {
  const NpyHeader header = read_header(source);
  const std::size_t needed = Array::view(header.dtype, header.shape, nullptr).bytes();
  if (needed != source.remaining) {
    fail("the file is {}: {}{} takes {} bytes, but {} follow the header",
         needed > source.remaining ? "truncated" : "too long", to_string(header.dtype),
         bracketed(header.shape), needed, source.remaining);
  }

  Array array = Array::allocate(header.dtype, header.shape);
  source.read(bytes_of(array));
  if (header.swapped) swap_byte_order(array);
  if (header.dtype == DType::boolean) normalize_booleans(array);
  return header.column_major ? from_column_major(array) : array;
}

Array load_npy(const std::filesystem::path& path) {
  const MappedFile file = map_file(path);
  const auto read = [rest = file.bytes](std::span<std::byte> target) mutable {
    std::ranges::copy(rest.first(target.size()), target.begin());
    rest = rest.subspan(target.size());
  };
  try {
    if (is_lfs_pointer(file.bytes)) fail("this is {}", lfs_pointer_description);
    return read_npy({.remaining = file.bytes.size(), .read = read});
  } catch (const Error& error) {
    fail("{}: {}", path.string(), error.what());
  }
}

void save_npy(const std::filesystem::path& path, const Array& array) {
  const std::string prefix = npy_prefix(array);
  AtomicFile file(path);
  file.write(std::as_bytes(std::span(prefix)));
  file.write({static_cast<const std::byte*>(array.data()), array.bytes()});
  file.commit();
}

Array from_numpy_default(const Array& array, DType wanted, const std::string& name) {
  if (array.dtype() == DType::f64 && wanted == DType::f32) return to_f32(name, array);
  if (array.dtype() == DType::i32 && wanted == DType::i64) return to_i64(array);
  return array;
}

}  // namespace plait
