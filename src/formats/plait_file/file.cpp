#include "formats/plait_file/file.hpp"

#include <algorithm>

#include "formats/onnx/proto/foreign_file.hpp"
#include "formats/plait_file/graph.hpp"
#include "formats/plait_file/provenance.hpp"
#include "formats/safetensors.hpp"
#include "platform/paths.hpp"

namespace plait::plait_file {
namespace {

constexpr const char* graph_key = "plait";
constexpr const char* provenance_key = "plait.provenance";
constexpr const char* roles_key = "plait.roles";

/// The tag of an ONNX model's first field, its IR version.
constexpr std::byte onnx_start{0x08};

/// One that only has a wrong length before its header is left to the container's reader.
void refuse_foreign_file(std::span<const std::byte> bytes) {
  const std::string_view text(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  constexpr std::size_t header = sizeof(std::uint64_t);
  if (text.size() <= header || text[header] == '{') return;
  fail("not a .plait file: it is {}",
       onnx::describe_foreign_file(text).value_or("corrupt, or not a safetensors file at all"));
}

}  // namespace

bool is_plait_file(const std::filesystem::path& path, std::span<const std::byte> bytes) {
  return is_safetensors(bytes) || (platform::has_extension(path, ".plait") &&
                                   (bytes.empty() || bytes.front() != onnx_start));
}

Contents read(const MappedFile& file) {
  refuse_foreign_file(file.bytes);
  // The version comes first: a newer file may have dtypes that this release does not know.
  std::optional<JsonPlace> graph;
  const Safetensors stored = parse_safetensors(file, [&](const TextMap& metadata) {
    const auto found = metadata.find(graph_key);
    if (found == metadata.end()) {
      fail("this is a safetensors file with weights but no graph: its metadata have no \"{}\"",
           graph_key);
    }
    graph = open_graph(found->second);
  });
  Contents contents = decode(graph.value(), stored.arrays);
  if (const auto found = stored.metadata.find(provenance_key); found != stored.metadata.end()) {
    decode_provenance(found->second, contents.weights);
  }
  if (const auto found = stored.metadata.find(roles_key); found != stored.metadata.end()) {
    contents.roles = decode_roles(found->second);
  }
  return contents;
}

void write(const std::filesystem::path& path, Contents contents, const NamedArrays& new_values) {
  if (!new_values.empty() && contents.unfolded) {
    contents.function = std::move(*contents.unfolded);
    contents.unfolded.reset();
  }
  Encoded encoded = encode(contents);
  for (const auto& [name, value] : new_values) {
    const auto weight = std::ranges::find(contents.weights, name, &Weight::name);
    encoded.tensors.at(weight - contents.weights.begin()).second = value;
  }
  try {
    decode(open_graph(encoded.graph), encoded.tensors);
  } catch (const Error& error) {
    fail("{}: the model cannot be saved: {}", path.string(), error.what());
  }
  TextMap metadata = {{graph_key, std::move(encoded.graph)}};
  if (const auto text = encode_provenance(contents.weights)) metadata[provenance_key] = *text;
  if (const auto text = encode_roles(contents.roles, contents.weights)) metadata[roles_key] = *text;
  write_safetensors(path, {std::move(encoded.tensors), std::move(metadata)}, Alignment::buffers);
}

std::string to_json(const Contents& contents) { return encode(contents).graph; }

}  // namespace plait::plait_file
