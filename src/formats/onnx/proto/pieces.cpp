#include "formats/onnx/proto/pieces.hpp"

#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>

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
  const std::span bytes = source.bytes;
  return edit(Message::model, {reinterpret_cast<const char*>(bytes.data()), bytes.size()}, change);
}

Pieces Editor::edit(Message message, std::string_view bytes, const Change& change) {
  Pieces result;
  protozero::pbf_reader reader(bytes.data(), bytes.size());
  for (const char* start = bytes.data(); reader.next(); start = reader.data().data()) {
    if (reader.wire_type() != protozero::pbf_wire_type::length_delimited) {
      reader.skip();
      result.append({start, reader.data().data()});
      continue;
    }
    const std::uint32_t number = reader.tag();
    const protozero::data_view view = reader.get_view();
    const EncodedField found = {message, number, {view.data(), view.size()}};
    if (const std::optional<Pieces> replacement = change(found)) {
      result.append(*replacement);
      continue;
    }
    const std::optional<Message> nested = found.message();
    const Pieces contents = nested ? edit(*nested, found.contents, change) : Pieces(found.contents);
    if (contents.size() == view.size()) {
      result.append({start, view.data()});
      result.append(contents);
    } else {
      result.append(field(number, contents));
    }
  }
  return result;
}

Pieces Editor::field(std::uint32_t number, const Pieces& contents) {
  std::string header;
  const auto key = protozero::tag_and_type(number, protozero::pbf_wire_type::length_delimited);
  protozero::add_varint_to_buffer(&header, key);
  protozero::add_varint_to_buffer(&header, contents.size());
  Pieces whole = kept(std::move(header));
  whole.append(contents);
  return whole;
}

}  // namespace plait::onnx
