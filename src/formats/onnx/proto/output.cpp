#include "formats/onnx/proto/output.hpp"

#include <array>

#include "base/error.hpp"
#include "base/memory.hpp"
#include "formats/atomic_file.hpp"
#include "formats/onnx/proto/wire.hpp"

namespace plait::onnx {
namespace {

constexpr std::uint32_t raw_data_field = 9;
constexpr std::uint32_t external_data_field = 13;
constexpr std::uint32_t data_location_field = 14;

/// A page, so that a reader can map each tensor of a data file by itself.
constexpr std::size_t external_alignment = 4096;
constexpr std::array<char, external_alignment> padding = {};

std::filesystem::path free_data_path(const std::filesystem::path& model) {
  std::error_code absent;
  std::filesystem::path path = model.string() + ".data";
  for (int number = 2; exists(symlink_status(path, absent)); ++number) {
    path = fmt::format("{}.{}.data", model.string(), number);
  }
  return path;
}

}  // namespace

Pieces Output::elements(const Array& values, bool may_lie_outside) {
  const Array& kept = arrays_.emplace_back(values);
  const std::string_view bytes(static_cast<const char*>(kept.data()), kept.bytes());
  if (!may_lie_outside || location_.empty()) return editor.field(raw_data_field, Pieces(bytes));

  data.append(std::string_view(padding.data(), -data.size() % external_alignment));
  wire::Writer tensor;
  const auto add_entry = [&](const char* key, const std::string& value) {
    tensor.add_message(external_data_field, wire::Writer().add_bytes(1, key).add_bytes(2, value));
  };
  add_entry("location", location_);
  add_entry("offset", std::to_string(data.size()));
  add_entry("length", std::to_string(bytes.size()));
  tensor.add_integer(data_location_field, 1);
  data.append(bytes);
  return editor.kept(tensor.finish());
}

Array Output::deferred(DType dtype, const std::vector<std::int64_t>& shape,
                       std::function<Array()> make) {
  // Pages that are never touched take no memory. A byte at each end keeps the stand-in from being
  // joined to a piece that happens to lie next to it.
  const std::shared_ptr<void> room = allocate_bytes(Array::view(dtype, shape, nullptr).bytes() + 2);
  const void* start = static_cast<const char*>(room.get()) + 1;
  deferred_.emplace(start, std::move(make));
  return Array::view(dtype, shape, start, room);
}

void Output::write(const std::filesystem::path& path, const Pieces& pieces) const {
  AtomicFile file(path);
  for (const std::string_view piece : pieces.parts()) {
    const auto found = deferred_.find(piece.data());
    if (found == deferred_.end()) {
      file.write(std::as_bytes(std::span(piece)));
      continue;
    }
    const Array values = found->second();
    file.write(std::span(static_cast<const std::byte*>(values.data()), values.bytes()));
  }
  file.commit();
}

void write_output(const std::filesystem::path& path, const std::function<void(Output&)>& fill,
                  std::size_t largest_file) {
  Output whole("");
  fill(whole);
  if (whole.model.size() <= largest_file) {
    whole.write(path, whole.model);
    return;
  }

  const std::filesystem::path data_path = free_data_path(path);
  Output split(data_path.filename().string());
  fill(split);
  if (split.model.size() > largest_file) {
    fail("{}: the model has {} bytes, more than an ONNX file can hold", path.string(),
         split.model.size());
  }
  split.write(data_path, split.data);
  try {
    split.write(path, split.model);
  } catch (const Error&) {
    std::error_code ignored;
    remove(data_path, ignored);
    throw;
  }
}

}  // namespace plait::onnx
