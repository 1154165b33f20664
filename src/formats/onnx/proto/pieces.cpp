#include "formats/onnx/proto/pieces.hpp"

#include "formats/onnx/proto/wire.hpp"

namespace plait::onnx {

void Pieces::append(std::string_view piece) {
  size_ += piece.size();
  if (!parts_.empty() && parts_.back().data() + parts_.back().size() == piece.data()) {
    parts_.back() = {parts_.back().data(), parts_.back().size() + piece.size()};
  } else {
    parts_.push_back(piece);
  }
}

void Pieces::append(const Pieces& other) {
  for (const std::string_view piece : other.parts_) append(piece);
}

std::optional<Message> EncodedField::message() const {
  using enum Message;
  if ((parent == model && number == 7) || (parent == attribute && number == 6)) return graph;
  if (parent == model && number == 25) return function;
  if ((parent == graph && number == 1) || (parent == function && number == 7)) return node;
  if ((parent == node && number == 5) || (parent == function && number == 11)) return attribute;
  if ((parent == graph && number == 15) || (parent == attribute && number == 22)) return sparse;
  if ((parent == graph || parent == attribute) && number == 5) return tensor;
  if (parent == sparse && (number == 1 || number == 2)) return tensor;
  return std::nullopt;
}

Pieces Editor::edit(const Source& source, const Change& change) {
  return edit(Message::model, wire::as_message(source.bytes), change);
}

Pieces Editor::edit(Message message, std::string_view bytes, const Change& change) {
  Pieces result;
  for (const wire::Field& stored : wire::Fields(bytes)) {
    if (!stored.is_delimited()) {
      result.append(stored.whole);
      continue;
    }
    const EncodedField found = {message, stored.number(), stored.bytes};
    if (const std::optional<Pieces> replacement = change(found)) {
      result.append(*replacement);
      continue;
    }
    const std::optional<Message> nested = found.message();
    const Pieces contents = nested ? edit(*nested, found.contents, change) : Pieces(found.contents);
    if (contents.size() == stored.bytes.size()) {
      result.append(stored.whole.substr(0, stored.whole.size() - stored.bytes.size()));
      result.append(contents);
    } else {
      result.append(field(found.number, contents));
    }
  }
  return result;
}

Pieces Editor::field(std::uint32_t number, const Pieces& contents) {
  Pieces whole = kept(wire::Writer().add_header(number, contents.size()).finish());
  whole.append(contents);
  return whole;
}

}  // namespace plait::onnx
