#include <plait/save.hpp>

#include "base/error.hpp"
#include "driver/model.hpp"
#include "driver/weights.hpp"
#include "formats/onnx/import.hpp"
#include "formats/plait_file/file.hpp"

namespace plait {

Model load(const std::filesystem::path& path) {
  const MappedFile file = map_file(path);
  if (!plait_file::is_plait_file(path, file.bytes)) {
    return driver::make_model(onnx::import_file(path));
  }
  try {
    return driver::make_model(plait_file::read(file));
  } catch (const Error& error) {
    fail("{}: {}", path.string(), error.what());
  }
}

Model load_bytes(std::span<const std::byte> bytes) {
  if (!plait_file::is_plait_file({}, bytes)) return driver::make_model(onnx::import_bytes(bytes));
  const auto copy = std::make_shared<const Array>(
      Array::view(DType::u8, {std::ssize(bytes)}, bytes.data()).copy());
  const std::span copied(static_cast<const std::byte*>(copy->data()), bytes.size());
  return driver::make_model(plait_file::read({copied, copy}));
}

void save(const std::filesystem::path& path, const Model& model) {
  plait_file::write(path, driver::contents_of(model));
}

}  // namespace plait
