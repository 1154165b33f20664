#include "formats/onnx/proto/metadata.hpp"

#include <string>

#include "formats/onnx/proto/wire.hpp"

namespace plait::onnx {
namespace {

/// As everywhere in protobuf, the last of a field's values holds. Numbers are onnx.proto's.
void read_text_field(std::string_view message, std::uint32_t number, std::string& text) {
  for (const wire::Field& field : wire::Fields(message)) {
    if (field.key == wire::delimited(number)) text = field.bytes;
  }
}

void add_property(std::string_view entry, Metadata& metadata) {
  try {
    std::string key;
    std::string value;
    read_text_field(entry, 1, key);
    read_text_field(entry, 2, value);
    metadata.properties[key] = value;
  } catch (const wire::Malformed&) {
    return;  // The importer never looks inside a property, and the model runs without it.
  }
}

}  // namespace

Metadata read_metadata(const Source& source) {
  Metadata metadata;
  for (const wire::Field& field : wire::Fields(wire::as_message(source.bytes))) {
    switch (field.key) {
      case wire::delimited(2): metadata.producer = field.bytes; break;
      case wire::delimited(4): metadata.domain = field.bytes; break;
      case wire::varint(5): metadata.version = field.integer; break;
      case wire::delimited(6): metadata.description = field.bytes; break;
      case wire::delimited(7):
        read_text_field(field.bytes, 2, metadata.graph_name);
        read_text_field(field.bytes, 10, metadata.graph_description);
        break;
      case wire::delimited(14): add_property(field.bytes, metadata); break;
      default: break;
    }
  }
  return metadata;
}

}  // namespace plait::onnx
