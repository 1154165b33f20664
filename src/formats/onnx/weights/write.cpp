#include "formats/onnx/weights/write.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "base/error.hpp"
#include "base/text.hpp"
#include "formats/held_pages.hpp"
#include "formats/onnx/proto/wire.hpp"
#include "formats/onnx/weights/weights.hpp"

namespace plait::onnx {
namespace {

/// The fields of a tensor that hold its elements, or say where they are.
constexpr std::array<std::uint32_t, 8> element_fields = {4, 5, 7, 9, 10, 11, 13, 14};

class Rewriter {
 public:
  Rewriter(const Source& source, const NamedArrays& weights, Output& output,
           DeferredWeights deferred = {})
      : source_(source),
        storage_(source.storage),
        unplaced_(weights.begin(), weights.end()),
        deferred_(std::move(deferred)),
        output_(output) {}

  void fill() {
    const GraphProto graph = parse_model(source_.bytes).graph;
    for (const TensorProto* tensor : named_initializers(graph))
      named_.insert(tensor->encoded.data());
    output_.model = output_.editor.edit(source_, [&](const EncodedField& field) {
      return field.message() == Message::tensor ? rewrite_tensor(field) : std::nullopt;
    });
    if (!unplaced_.empty()) fail("the model has no weight \"{}\"", unplaced_.begin()->first);
  }

 private:
  std::optional<Pieces> rewrite_tensor(const EncodedField& field) {
    const std::string_view bytes = field.contents;
    const TensorProto tensor = parse_tensor(std::as_bytes(std::span(bytes)));
    std::optional<Array> values = named_.contains(bytes.data()) ? take(tensor) : std::nullopt;
    if (!values && tensor.is_external) values = stored_array(tensor, storage_);
    if (!values) return std::nullopt;

    Pieces result;
    for (const wire::Field& stored : wire::Fields(bytes)) {
      if (std::ranges::count(element_fields, stored.number()) == 0) result.append(stored.whole);
    }
    result.append(output_.elements(*values, tensor.is_external));
    return output_.editor.field(field.number, result);
  }

  /// The new values of an initializer, if it has any.
  std::optional<Array> take(const TensorProto& tensor) {
    if (const auto found = deferred_.find(tensor.name); found != deferred_.end()) {
      return output_.deferred(to_dtype(tensor.data_type), tensor.dims, found->second);
    }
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

  const Source& source_;
  Storage storage_;
  std::map<std::string_view, Array> unplaced_;
  DeferredWeights deferred_;
  /// Where the initializers start that `weights` can name.
  std::set<const char*> named_;
  Output& output_;
};

MappedFile in_memory(const Pieces& pieces) {
  return allocate_pages(pieces.size(), [&](std::span<std::byte> memory) {
    auto next = memory.begin();
    for (const std::string_view piece : pieces.parts()) {
      next = std::ranges::copy(std::as_bytes(std::span(piece)), next).out;
    }
  });
}

}  // namespace

void write_with_weights(const std::filesystem::path& path, const Source& source,
                        const NamedArrays& weights, std::size_t largest_file,
                        const DeferredWeights& deferred) {
  write_output(
      path, [&](Output& output) { Rewriter(source, weights, output, deferred).fill(); },
      largest_file);
}

Source source_with_weights(const Source& source, const NamedArrays& weights,
                           std::size_t largest_file) {
  ExternalData external(std::nullopt);
  Output output("");
  Rewriter(source, weights, output).fill();
  if (output.model.size() > largest_file) {
    // No file of either name is ever opened: every external tensor now lies in this one.
    const std::string location = "model.onnx.data";
    external = ExternalData("model.onnx");
    output = Output(location);
    Rewriter(source, weights, output).fill();
    external.files().emplace(location, in_memory(output.data));
  }
  const MappedFile model = in_memory(output.model);
  return {model.bytes, {model.owner, std::move(external)}, source.definitions};
}

}  // namespace plait::onnx
