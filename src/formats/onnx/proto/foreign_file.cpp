#include "formats/onnx/proto/foreign_file.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <string>

#include "formats/lfs_pointer.hpp"

namespace plait::onnx {
namespace {

struct Signature {
  std::size_t offset;
  std::string_view bytes;
  std::string_view description;
};

constexpr std::array<Signature, 9> signatures = {{
    {0, "PK\x03\x04", "a zip archive, such as a PyTorch checkpoint; export the model to ONNX"},
    {0, "\x1f\x8b", "a gzip archive; unpack it first"},
    {257, "ustar", "a tar archive; unpack it first"},
    {0, "\x89HDF", "an HDF5 file, such as a Keras model; export the model to ONNX"},
    {0, "\x93NUMPY", "a NumPy array"},
    {0, "GGUF", "a GGUF file, which has weights but no graph; load_gguf reads those"},
    {4, "TFL3", "a TensorFlow Lite model"},
    {4, "ORTM", "a model in ONNX Runtime's own format"},
    {6, std::string_view("\0\0{\"", 4), "a safetensors file, which has weights but no graph"},
}};

bool is_pickle(std::string_view bytes) {
  return bytes.size() >= 2 && bytes[0] == '\x80' && bytes[1] >= 2 && bytes[1] <= 5;
}

bool is_text(std::string_view bytes) {
  return std::ranges::all_of(bytes, [](unsigned char c) { return c >= ' ' || std::isspace(c); });
}

bool is_html(std::string_view text) {
  std::string lower(text);
  std::ranges::transform(lower, lower.begin(), [](unsigned char c) { return std::tolower(c); });
  return lower.find("<html") != std::string::npos ||
         lower.find("<!doctype html") != std::string::npos;
}

}  // namespace

std::optional<std::string_view> describe_foreign_file(std::string_view bytes) {
  if (bytes.empty()) return "empty";
  if (is_lfs_pointer(std::as_bytes(std::span(bytes)))) return lfs_pointer_description;
  for (const auto& [offset, start, description] : signatures) {
    if (offset < bytes.size() && bytes.substr(offset).starts_with(start)) return description;
  }
  if (is_pickle(bytes)) {
    return "a Python pickle, such as a PyTorch checkpoint; export the model to ONNX";
  }
  const std::string_view head = bytes.substr(0, 1024);
  if (!is_text(head)) return std::nullopt;
  return is_html(head) ? "an HTML page, as a failed download leaves behind" : "a text file";
}

}  // namespace plait::onnx
