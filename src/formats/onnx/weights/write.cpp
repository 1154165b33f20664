#include "formats/onnx/weights/write.hpp"

#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "base/error.hpp"
#include "base/text.hpp"
#include "formats/atomic_file.hpp"
#include "formats/onnx/proto/pieces.hpp"
#include "formats/onnx/weights/weights.hpp"

namespace plait::onnx {
namespace {

namespace fs = std::filesystem;

constexpr std::uint32_t raw_data_field = 9;
constexpr std::uint32_t external_data_field = 13;
constexpr std::uint32_t data_location_field = 14;
/// The fields of a tensor that hold its elements, or say where they are.
constexpr std::array<std::uint32_t, 8> element_fields = {
    4, 5, 7, raw_data_field, 10, 11, external_data_field, data_location_field};

/// A page, so that a reader can map each tensor of a data file by itself.
constexpr std::size_t external_alignment = 4096;
constexpr std::array<char, external_alignment> zeros = {};

/// The bytes of the new files, which are good for as long as this lives.
class Rewriter {
 public:
  /// With an empty `location`, there is no data file.
  Rewriter(const Source& source, const NamedArrays& weights, std::string location)
      : storage_(source.storage),
        unplaced_(weights.begin(), weights.end()),
        location_(std::move(location)) {
    const GraphProto graph = parse_model(source.bytes).graph;
    for (const TensorProto* tensor : named_initializers(graph))
      named_.insert(tensor->encoded.data());
    model_ = editor_.edit(source, [&](const EncodedField& field) {
      return field.message() == Message::tensor ? rewrite_tensor(field) : std::nullopt;
    });
    if (!unplaced_.empty()) fail("the model has no weight \"{}\"", unplaced_.begin()->first);
  }

  [[nodiscard]] const Pieces& model() const { return model_; }
  [[nodiscard]] const Pieces& data() const { return data_; }

 private:
  std::optional<Pieces> rewrite_tensor(const EncodedField& field) {
    const std::string_view bytes = field.contents;
    const TensorProto tensor = parse_tensor(std::as_bytes(std::span(bytes)));
    std::optional<Array> values = named_.contains(bytes.data()) ? take(tensor) : std::nullopt;
    if (!values && tensor.is_external) values = stored_array(tensor, storage_);
    if (!values) return std::nullopt;

    Pieces result;
    protozero::pbf_reader reader(bytes.data(), bytes.size());
    for (const char* start = bytes.data(); reader.next(); start = reader.data().data()) {
      const bool is_kept = std::ranges::count(element_fields, reader.tag()) == 0;
      reader.skip();
      if (is_kept) result.append({start, reader.data().data()});
    }
    const Array& kept = arrays_.emplace_back(*values);
    const std::string_view elements(static_cast<const char*>(kept.data()), kept.bytes());
    const bool stays_outside = tensor.is_external && !location_.empty();
    result.append(stays_outside ? store_outside(elements)
                                : editor_.field(raw_data_field, Pieces(elements)));
    return editor_.field(field.number, result);
  }

  /// The new values of an initializer, if it has any.
  std::optional<Array> take(const TensorProto& tensor) {
    const auto entry = unplaced_.extract(tensor.name);
    if (!entry) return std::nullopt;
    const Array& values = entry.mapped();
    const DType dtype = to_dtype(tensor.data_type);
    if (values.dtype() != dtype || values.shape() != tensor.dims) {
      fail("weight \"{}\" is {}{}, not {}{}", tensor.name, to_string(dtype), bracketed(tensor.dims),
           to_string(values.dtype()), bracketed(values.shape()));
    }
    return values;
  }

  /// Adds `elements` to the data file, and gives the fields that point to them.
  Pieces store_outside(std::string_view elements) {
    data_.append(std::string_view(zeros.data(), -data_.size() % external_alignment));
    std::string fields;
    protozero::pbf_writer tensor(fields);
    const auto add_entry = [&](const char* key, const std::string& value) {
      protozero::pbf_writer entry(tensor, external_data_field);
      entry.add_string(1, key);
      entry.add_string(2, value);
    };
    add_entry("location", location_);
    add_entry("offset", std::to_string(data_.size()));
    add_entry("length", std::to_string(elements.size()));
    tensor.add_enum(data_location_field, 1);
    data_.append(elements);
    return editor_.kept(std::move(fields));
  }

  Storage storage_;
  std::map<std::string_view, Array> unplaced_;
  /// Where the initializers start that `weights` can name.
  std::set<const char*> named_;
  std::string location_;
  /// What the pieces point into, beside the source.
  Editor editor_;
  std::vector<Array> arrays_;
  Pieces model_;
  Pieces data_;
};

void write_file(const fs::path& path, const Pieces& pieces) {
  AtomicFile file(path);
  for (const std::string_view piece : pieces.parts()) file.write(std::as_bytes(std::span(piece)));
  file.commit();
}

fs::path free_data_path(const fs::path& model) {
  std::error_code absent;
  fs::path path = model.string() + ".data";
  for (int number = 2; fs::exists(fs::symlink_status(path, absent)); ++number) {
    path = fmt::format("{}.{}.data", model.string(), number);
  }
  return path;
}

}  // namespace

void write_with_weights(const fs::path& path, const Source& source, const NamedArrays& weights,
                        std::size_t largest_file) {
  if (const Rewriter whole(source, weights, ""); whole.model().size() <= largest_file) {
    write_file(path, whole.model());
    return;
  }

  const fs::path data_path = free_data_path(path);
  const Rewriter split(source, weights, data_path.filename().string());
  if (split.model().size() > largest_file) {
    fail("{}: the model has {} bytes, more than an ONNX file can hold", path.string(),
         split.model().size());
  }
  write_file(data_path, split.data());
  try {
    write_file(path, split.model());
  } catch (const Error&) {
    std::error_code ignored;
    fs::remove(data_path, ignored);
    throw;
  }
}

}  // namespace plait::onnx
