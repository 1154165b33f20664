#include "formats/gguf/header.hpp"

#include <algorithm>
#include <set>
#include <utility>

#include "base/error.hpp"
#include "base/text.hpp"
#include "formats/lfs_pointer.hpp"
#include "formats/safetensors.hpp"

namespace plait::gguf {
namespace {

// Far above what models have. They bound the time and the memory that a refusal can take.
constexpr std::uint64_t longest_header = 100'000'000;
constexpr std::uint64_t most_values = 1 << 22;
constexpr std::uint64_t most_entries = 1 << 16;
constexpr int deepest_list = 8;

// The format's own.
constexpr std::uint64_t longest_name = 65535;
constexpr std::uint32_t most_tensor_axes = 4;
constexpr std::uint64_t default_alignment = 32;

enum class ValueType : std::uint8_t {
  u8,
  i8,
  u16,
  i16,
  u32,
  i32,
  f32,
  boolean,
  text,
  list,
  u64,
  i64,
  f64
};

/// Runs `read`, and starts any error with what it was reading.
auto reading(std::string_view kind, const std::string& name, const auto& read) {
  try {
    return read();
  } catch (const Error& error) {
    fail("{} \"{}\": {}", kind, name, error.what());
  }
}

class HeaderReader {
 public:
  explicit HeaderReader(std::span<const std::byte> file) : file_(file) {}

  [[nodiscard]] std::uint64_t position() const { return position_; }

  template <class T>
  T number() {
    T value;
    take(sizeof value).copy(reinterpret_cast<char*>(&value), sizeof value);
    return value;
  }

  /// Of metadata or of tensors.
  std::uint64_t entry_count(std::string_view what) {
    const auto count = number<std::uint64_t>();
    if (count > most_entries) fail("it has {} {}, but the limit is {}", count, what, most_entries);
    return count;
  }

  std::string name() {
    const auto length = number<std::uint64_t>();
    if (length > longest_name) {
      fail("a name at byte {} has {} bytes, but the limit is {}", position_, length, longest_name);
    }
    return std::string(take(length));
  }

  ValueType value_type() {
    const auto type = number<std::uint32_t>();
    if (type > static_cast<std::uint32_t>(ValueType::f64)) fail("there is no value type {}", type);
    return static_cast<ValueType>(type);
  }

  /// `depth` lists are around it.
  GgufValue value(ValueType type, int depth = 0) {
    switch (type) {
      case ValueType::u8: return integer<std::uint8_t>();
      case ValueType::i8: return integer<std::int8_t>();
      case ValueType::u16: return integer<std::uint16_t>();
      case ValueType::i16: return integer<std::int16_t>();
      case ValueType::u32: return integer<std::uint32_t>();
      case ValueType::i32: return integer<std::int32_t>();
      case ValueType::u64: return integer<std::uint64_t>();
      case ValueType::i64: return integer<std::int64_t>();
      case ValueType::f32: return {double{number<float>()}};
      case ValueType::f64: return {number<double>()};
      case ValueType::boolean: return {boolean()};
      case ValueType::text: return {std::string(take(number<std::uint64_t>()))};
      case ValueType::list: break;
    }
    return {list(depth)};
  }

 private:
  std::string_view take(std::uint64_t count) {
    if (count > file_.size() - position_) {
      fail("the file is truncated: it has {} bytes, but its header needs {} from byte {} on",
           file_.size(), count, position_);
    }
    if (position_ + count > longest_header) {
      fail("the header is longer than the limit of {} bytes", longest_header);
    }
    const auto* start = reinterpret_cast<const char*>(file_.data()) + position_;
    position_ += count;
    return {start, count};
  }

  template <class T>
  GgufValue integer() {
    const T x = number<T>();
    if (std::in_range<std::int64_t>(x)) return {static_cast<std::int64_t>(x)};
    return {static_cast<std::uint64_t>(x)};
  }

  bool boolean() {
    const auto byte = number<std::uint8_t>();
    if (byte > 1) fail("a bool must be 0 or 1, not {}", byte);
    return byte == 1;
  }

  std::vector<GgufValue> list(int depth) {
    if (depth == deepest_list) fail("its lists nest deeper than the limit of {}", deepest_list);
    const ValueType type = value_type();
    const auto count = number<std::uint64_t>();
    if (count > file_.size() - position_) {
      fail("the file is truncated: a list has {} values, but only {} bytes follow", count,
           file_.size() - position_);
    }
    values_ += count;
    if (values_ > most_values) fail("the lists have more values than the limit of {}", most_values);
    std::vector<GgufValue> items;
    items.reserve(count);
    for (std::uint64_t i = 0; i < count; ++i) items.push_back(value(type, depth + 1));
    return items;
  }

  std::span<const std::byte> file_;
  std::uint64_t position_ = 0;
  /// In all lists so far.
  std::uint64_t values_ = 0;
};

void require_gguf(std::span<const std::byte> file, HeaderReader& reader) {
  constexpr std::uint32_t magic = 0x46554747;
  if (is_lfs_pointer(file)) fail("this is {}", lfs_pointer_description);
  if (file.size() < sizeof magic || reader.number<std::uint32_t>() != magic) {
    fail("not a GGUF file: {}", is_safetensors(file) ? "it is one for load_safetensors"
                                                     : "it does not start with \"GGUF\"");
  }
  const auto version = reader.number<std::uint32_t>();
  if (version == 2 << 24 || version == 3 << 24) {
    fail("the file is big-endian, but Plait reads only little-endian ones");
  }
  if (version != 2 && version != 3) {
    fail("the file has GGUF version {}, but Plait reads only 2 and 3", version);
  }
}

std::uint64_t alignment_in(const std::map<std::string, GgufValue>& metadata) {
  const auto found = metadata.find("general.alignment");
  if (found == metadata.end()) return default_alignment;
  return reading("metadata", found->first, [&] {
    const std::int64_t alignment = found->second.integer();
    if (alignment < 1) fail("it must be positive, not {}", alignment);
    return static_cast<std::uint64_t>(alignment);
  });
}

/// Where a tensor's bytes are, from the start of the data.
struct Placed {
  std::uint64_t offset;
  std::uint64_t size;
  /// Among the tensors.
  std::size_t index;

  auto operator<=>(const Placed&) const = default;
};

/// Reads the rest of the entry of `tensor`, which has its name.
Placed read_entry(HeaderReader& reader, StoredTensor& tensor, std::size_t index) {
  const auto rank = reader.number<std::uint32_t>();
  if (rank > most_tensor_axes) fail("it has {} axes, but the limit is {}", rank, most_tensor_axes);
  for (std::uint32_t i = 0; i < rank; ++i) {
    tensor.shape.insert(tensor.shape.begin(), reader.number<std::int64_t>());
  }
  const TensorType& type = *(tensor.type = &tensor_type(reader.number<std::uint32_t>()));
  // It throws for a negative extent, and for a size that no array can have.
  const std::int64_t elements = Array::view(DType::f64, tensor.shape, nullptr).size();
  if ((rank == 0 ? 1 : tensor.shape.back()) % type.elements != 0) {
    fail("its shape is {}, but the rows of {} must be a multiple of {} long",
         bracketed(tensor.shape), type.name, type.elements);
  }
  const auto size = static_cast<std::uint64_t>(elements / type.elements * type.bytes);
  return {reader.number<std::uint64_t>(), size, index};
}

/// Tensors that shared their bytes could take any amount of memory for a small file.
void find_bytes(std::vector<StoredTensor>& tensors, std::vector<Placed> places,
                std::span<const std::byte> data, std::uint64_t alignment) {
  std::ranges::sort(places);
  std::uint64_t end = 0;
  for (const auto& [offset, size, index] : places) {
    const std::string& name = tensors[index].name;
    if (size == 0) continue;
    if (offset % alignment != 0) {
      fail("tensor \"{}\" starts at byte {} of the data, which is not a multiple of {}", name,
           offset, alignment);
    }
    if (offset < end) {
      fail("tensor \"{}\" starts at byte {} of the data, but the one before it ends at {}", name,
           offset, end);
    }
    if (offset > data.size() || size > data.size() - offset) {
      fail(
          "the file is truncated: tensor \"{}\" needs {} bytes from byte {} of the data, which "
          "have {}",
          name, size, offset, data.size());
    }
    tensors[index].bytes = data.subspan(offset, size);
    end = offset + size;
  }
}

}  // namespace

Header parse_header(std::span<const std::byte> file) {
  HeaderReader reader(file);
  require_gguf(file, reader);
  const std::uint64_t tensor_count = reader.entry_count("tensors");
  const std::uint64_t key_count = reader.entry_count("keys");

  Header header;
  for (std::uint64_t i = 0; i < key_count; ++i) {
    const std::string key = reader.name();
    GgufValue value = reading("metadata", key, [&] { return reader.value(reader.value_type()); });
    if (!header.metadata.emplace(key, std::move(value)).second) {
      fail("the key \"{}\" comes twice", key);
    }
  }
  std::set<std::string> names;
  std::vector<Placed> places;
  for (std::size_t i = 0; i < tensor_count; ++i) {
    StoredTensor& tensor = header.tensors.emplace_back();
    tensor.name = reader.name();
    if (!names.insert(tensor.name).second) fail("two tensors are named \"{}\"", tensor.name);
    places.push_back(reading("tensor", tensor.name, [&] { return read_entry(reader, tensor, i); }));
  }

  const std::uint64_t alignment = alignment_in(header.metadata);
  const std::uint64_t start = (reader.position() + alignment - 1) / alignment * alignment;
  find_bytes(header.tensors, std::move(places),
             file.subspan(std::min<std::uint64_t>(start, file.size())), alignment);
  return header;
}

}  // namespace plait::gguf
