#include "formats/onnx/proto/metadata.hpp"

#include <protozero/pbf_reader.hpp>

#include <string>

namespace plait::onnx {
namespace {

using protozero::pbf_reader;
constexpr auto length_delimited = protozero::pbf_wire_type::length_delimited;

/// As everywhere in protobuf, the last of a field's values holds. Numbers are onnx.proto's.
void read_text_field(pbf_reader message, std::uint32_t number, std::string& text) {
  while (message.next(number, length_delimited)) text = message.get_string();
}

void add_property(const pbf_reader& entry, Metadata& metadata) {
  try {
    std::string key;
    std::string value;
    read_text_field(entry, 1, key);
    read_text_field(entry, 2, value);
    metadata.properties[key] = value;
  } catch (const protozero::exception&) {
    return;  // The importer never looks inside a property, and the model runs without it.
  }
}

}  // namespace

Metadata read_metadata(const Source& source) {
  const std::span bytes = source.bytes;
  const pbf_reader model(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  Metadata metadata;
  read_text_field(model, 2, metadata.producer);
  read_text_field(model, 4, metadata.domain);
  read_text_field(model, 6, metadata.description);
  for (pbf_reader versions = model; versions.next(5, protozero::pbf_wire_type::varint);) {
    metadata.version = versions.get_int64();
  }
  for (pbf_reader graphs = model; graphs.next(7, length_delimited);) {
    const pbf_reader graph = graphs.get_message();
    read_text_field(graph, 2, metadata.graph_name);
    read_text_field(graph, 10, metadata.graph_description);
  }
  for (pbf_reader entries = model; entries.next(14, length_delimited);) {
    add_property(entries.get_message(), metadata);
  }
  return metadata;
}

}  // namespace plait::onnx
