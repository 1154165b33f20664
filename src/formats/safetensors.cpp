// A safetensors file is the length of its header as a little-endian u64, the header in JSON, and
// the tensors' bytes with no holes between them.

#include "formats/safetensors.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <cstring>
#include <tuple>

#include "base/dtype.hpp"
#include "base/error.hpp"
#include "base/memory.hpp"
#include "base/text.hpp"
#include "formats/atomic_file.hpp"
#include "formats/held_pages.hpp"
#include "formats/json.hpp"
#include "formats/lfs_pointer.hpp"
#include "formats/unique_names.hpp"

namespace plait {
namespace {

/// The format's own limit, in bytes.
constexpr std::uint64_t longest_json_header = 100'000'000;
/// The header, a tensor's entry, and its shape.
constexpr int deepest_header = 3;

/// In the order of `all_dtypes`.
constexpr std::array<std::string_view, all_dtypes.size()> dtype_names = {
    "BOOL", "I8", "I16", "I32", "I64", "U8", "U16", "U32", "U64", "F16", "BF16", "F32", "F64"};

/// A tensor as the header describes it. The array has no elements yet.
struct Entry {
  std::string name;
  Array array;
  std::uint64_t offset = 0;
};

DType read_dtype(const Json& entry) {
  const auto field = entry.find("dtype");
  if (field == entry.end() || !field->is_string()) fail("it has no dtype");
  const auto& name = field->get_ref<const std::string&>();
  const auto* const found = std::ranges::find(dtype_names, name);
  if (found == dtype_names.end()) fail("the dtype {} is not supported", name);
  return all_dtypes[found - dtype_names.begin()];
}

std::vector<std::int64_t> read_counts(const Json& entry, std::string_view key) {
  const auto field = entry.find(key);
  if (field == entry.end() || !field->is_array()) fail("it has no list \"{}\"", key);
  std::vector<std::int64_t> counts;
  for (const Json& item : *field) {
    if (!item.is_number_unsigned() || item.get<std::int64_t>() < 0) {
      fail("its \"{}\" holds {}, which is not a count", key, item.dump());
    }
    counts.push_back(item.get<std::int64_t>());
  }
  return counts;
}

Entry read_entry(const std::string& name, const Json& entry) {
  try {
    const DType dtype = read_dtype(entry);
    const Array array = Array::view(dtype, read_counts(entry, "shape"), nullptr);
    const std::vector<std::int64_t> range = read_counts(entry, "data_offsets");
    if (range.size() != 2 || std::cmp_not_equal(range[1] - range[0], array.bytes())) {
      fail("its data lie at {}, but {}{} needs {} bytes", bracketed(range), to_string(dtype),
           bracketed(array.shape()), array.bytes());
    }
    return {name, array, static_cast<std::uint64_t>(range[0])};
  } catch (const Error& error) {
    fail("tensor \"{}\": {}", name, error.what());
  }
}

TextMap read_metadata(const Json& object) {
  if (object.is_null()) return {};
  if (!object.is_object()) fail("its metadata are not a JSON object");
  TextMap metadata;
  for (const auto& [key, value] : object.get_ref<const Json::object_t&>()) {
    if (!value.is_string()) fail("its metadata \"{}\" is not a string", key);
    metadata.emplace(key, value.get<std::string>());
  }
  return metadata;
}

/// The length of the JSON object that `text` starts with, by its braces; 0 if they never close.
std::size_t object_length(std::string_view text) {
  int depth = 0;
  bool is_quoted = false;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '"') is_quoted = !is_quoted;
    if (is_quoted && text[i] == '\\') ++i;
    if (is_quoted) continue;
    if (text[i] == '{') ++depth;
    if (text[i] == '}' && --depth == 0) return i + 1;
  }
  return 0;
}

/// A text editor changes the header's length, but not the number that states it. That would pass
/// for bad JSON, or for missing or extra data.
[[noreturn]] void fail_for_edit(std::size_t stated, std::size_t found) {
  fail(
      "its header has {} bytes, but the file's first 8 bytes say {}; edit it with a safetensors "
      "library, which keeps the two equal",
      found, stated);
}

/// `rest` is the header, and all that follows it.
void require_stated_length(std::string_view rest, std::size_t stated) {
  const std::size_t object = object_length(rest.substr(0, longest_json_header));
  const std::size_t padded = std::min(rest.find_first_not_of(" \t\r\n", object), rest.size());
  const bool fits = object <= stated && stated <= padded;
  if (!fits && Json::accept(rest.substr(0, object))) fail_for_edit(stated, padded);
}

std::string_view find_header(std::span<const std::byte> file) {
  std::uint64_t length = 0;
  const std::string_view text(reinterpret_cast<const char*>(file.data()), file.size());
  if (text.size() <= sizeof length) fail("not a safetensors file: it has {} bytes", text.size());
  if (is_lfs_pointer(file)) fail("this is {}", lfs_pointer_description);
  if (!is_safetensors(file)) {
    fail("not a safetensors file: it does not start with a length and a JSON header");
  }
  std::memcpy(&length, text.data(), sizeof length);
  const std::string_view rest = text.substr(sizeof length);
  if (length > rest.size()) {
    fail("the file is truncated: its header has {} bytes, but only {} follow", length, rest.size());
  }
  require_stated_length(rest, length);
  return rest.substr(0, length);
}

void require_exact_cover(const std::vector<Entry>& entries, std::size_t header_bytes,
                         std::span<const std::byte> data) {
  std::multimap<std::pair<std::uint64_t, std::size_t>, std::string_view> ranges;
  for (const Entry& entry : entries) {
    ranges.emplace(std::pair(entry.offset, entry.array.bytes()), entry.name);
  }
  std::uint64_t end = 0;
  for (const auto& [range, name] : ranges) {
    if (range.first != end) {
      fail("tensor \"{}\" starts at byte {} of the data, but what is before it ends at {}", name,
           range.first, end);
    }
    end += range.second;
    if (end > data.size()) {
      fail("the file is truncated: tensor \"{}\" ends at byte {} of the data, which have {}", name,
           end, data.size());
    }
  }
  const std::size_t extra = data.size() - end;
  if (extra == 0) return;
  const auto is_space = [](std::byte byte) { return byte == std::byte{' '}; };
  if (std::ranges::all_of(data.first(extra), is_space)) {
    fail_for_edit(header_bytes, header_bytes + extra);
  }
  fail("{} bytes follow the last tensor", extra);
}

/// Kernels rely on a bool being 0 or 1.
void require_plain_bools(const std::string& name, const Array& array) {
  const std::span bytes(static_cast<const std::uint8_t*>(array.data()), array.bytes());
  if (std::ranges::any_of(bytes, [](std::uint8_t byte) { return byte > 1; })) {
    fail("tensor \"{}\" holds a bool that is neither 0 nor 1", name);
  }
}

/// The widest elements go first, which aligns each array to its elements without a hole. Those that
/// are to start at a multiple of `alignment` go before them, with fillers where it takes any.
NamedArrays in_stored_order(NamedArrays arrays, std::size_t alignment) {
  const auto rank = [&](const auto& named) {
    const auto& [name, array] = named;
    const int width = static_cast<int>(byte_size(array.dtype()));
    const bool is_small = array.bytes() < alignment;
    const bool leaves_gap = !is_small && array.bytes() % alignment != 0;
    return std::tuple(is_small, leaves_gap, -width, std::string_view(name));
  };
  std::ranges::sort(arrays, {}, rank);

  static constexpr std::array<std::byte, buffer_alignment> zeros = {};
  UniqueNames names;
  for (const auto& [name, array] : arrays) names.take(name);
  NamedArrays stored;
  std::size_t offset = 0;
  for (const auto& [name, array] : arrays) {
    const std::size_t unit = array.bytes() < alignment ? byte_size(array.dtype()) : alignment;
    if (const std::size_t gap = (unit - offset % unit) % unit; gap > 0 && array.size() > 0) {
      const Array filler = Array::view(DType::u8, {static_cast<std::int64_t>(gap)}, zeros.data());
      stored.emplace_back(names.take("padding"), filler);
      offset += gap;
    }
    stored.emplace_back(name, array);
    offset += array.bytes();
  }
  return stored;
}

/// Ends in as many spaces as align the data.
std::string make_header(const NamedArrays& arrays, const TextMap& metadata) {
  Json header = Json::object();
  if (!metadata.empty()) header[metadata_key] = metadata;
  std::size_t offset = 0;
  for (const auto& [name, array] : arrays) {
    if (name == metadata_key) fail("a tensor cannot be named \"{}\"", name);
    if (header.contains(name)) fail("two tensors are named \"{}\"", name);
    header[name] = {{"dtype", dtype_names[static_cast<std::size_t>(array.dtype())]},
                    {"shape", array.shape()},
                    {"data_offsets", {offset, offset + array.bytes()}}};
    offset += array.bytes();
  }
  std::string text = header.dump();
  while ((sizeof(std::uint64_t) + text.size()) % buffer_alignment != 0) text += ' ';
  if (text.size() > longest_json_header) fail("a header of {} bytes is too long", text.size());
  return text;
}

}  // namespace

bool is_safetensors(std::span<const std::byte> file) {
  std::uint64_t length = 0;
  if (file.size() <= sizeof length) return false;
  std::memcpy(&length, file.data(), sizeof length);
  return file[sizeof length] == std::byte{'{'} && length <= longest_json_header;
}

Safetensors parse_safetensors(const MappedFile& file,
                              const std::function<void(const TextMap&)>& admit) {
  const std::string_view text = find_header(file.bytes);
  const std::span data = file.bytes.subspan(sizeof(std::uint64_t) + text.size());
  const Json header = parse_json(text, "its header", deepest_header);

  Safetensors contents;
  if (header.contains(metadata_key)) contents.metadata = read_metadata(header[metadata_key]);
  if (admit) admit(contents.metadata);
  std::vector<Entry> entries;
  for (const auto& [key, value] : header.get_ref<const Json::object_t&>()) {
    if (key != metadata_key) entries.push_back(read_entry(key, value));
  }
  require_exact_cover(entries, text.size(), data);
  for (const auto& [name, empty, offset] : entries) {
    const Array array = view_of_part(empty, data.data() + offset, file.owner);
    if (array.dtype() == DType::boolean) require_plain_bools(name, array);
    contents.arrays.emplace_back(name, array);
  }
  return contents;
}

Safetensors read_safetensors(const std::filesystem::path& path) {
  const MappedFile file = map_file(path);
  try {
    return parse_safetensors(file);
  } catch (const Error& error) {
    fail("{}: {}", path.string(), error.what());
  }
}

void write_safetensors(const std::filesystem::path& path, const Safetensors& contents,
                       Alignment alignment) {
  const NamedArrays arrays = in_stored_order(
      contents.arrays, alignment == Alignment::buffers ? buffer_alignment : SIZE_MAX);
  std::string header;
  try {
    header = make_header(arrays, contents.metadata);
  } catch (const Error& error) {
    fail("{}: {}", path.string(), error.what());
  } catch (const Json::type_error&) {
    fail("{}: a name is not valid UTF-8", path.string());
  }

  const std::uint64_t length = header.size();
  AtomicFile file(path);
  file.write(std::as_bytes(std::span(&length, 1)));
  file.write(std::as_bytes(std::span(header)));
  for (const auto& [name, array] : arrays) {
    file.write({static_cast<const std::byte*>(array.data()), array.bytes()});
  }
  file.commit();
}

}  // namespace plait
