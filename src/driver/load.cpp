#include "driver/model.hpp"
#include "formats/onnx/import.hpp"

namespace plait {

Model load(const std::filesystem::path& path) {
  return driver::make_model(onnx::import_file(path));
}

Model load_bytes(std::span<const std::byte> bytes) {
  return driver::make_model(onnx::import_bytes(bytes));
}

}  // namespace plait
