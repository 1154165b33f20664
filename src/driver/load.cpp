#include "driver/load.hpp"

#include <plait/save.hpp>

#include "base/error.hpp"
#include "base/float_mode.hpp"
#include "driver/model.hpp"
#include "driver/weights/weights.hpp"
#include "formats/onnx/import.hpp"
#include "formats/plait_file/file.hpp"
#include "rewrite/define.hpp"
#include "transform/autodiff/standard_composites.hpp"
#include "transform/call_keys.hpp"

namespace plait {
namespace driver {
namespace {

Model read_plait_file(const MappedFile& file, const ir::Definitions& definitions) {
  plait_file::Contents contents = plait_file::read(file);
  const auto settled = [&](const ir::Function& stored) {
    const ir::Function f =
        transform::disown_edited_composites(transform::raise_fixed_draws(stored));
    return definitions.empty() ? f : rewrite::define_opaque_nodes(f, definitions);
  };
  contents.function = settled(contents.function);
  if (contents.unfolded) contents.unfolded = settled(*contents.unfolded);
  return make_model(std::move(contents), file.file);
}

}  // namespace

Model load_defined(const std::filesystem::path& path, const ir::Definitions& definitions) {
  const DefaultFloatMode mode;
  const MappedFile file = map_file(path);
  if (!plait_file::is_plait_file(path, file.bytes)) {
    return make_model(onnx::import_file(path, definitions));
  }
  try {
    return read_plait_file(file, definitions);
  } catch (const Error& error) {
    fail("{}: {}", path.string(), error.what());
  }
}

Model load_defined(std::span<const std::byte> bytes, const ir::Definitions& definitions) {
  const DefaultFloatMode mode;
  if (!plait_file::is_plait_file({}, bytes)) {
    return make_model(onnx::import_bytes(bytes, definitions));
  }
  const auto copy = std::make_shared<const Array>(
      Array::view(DType::u8, {std::ssize(bytes)}, bytes.data()).copy());
  const std::span copied(static_cast<const std::byte*>(copy->data()), bytes.size());
  return read_plait_file({copied, copy}, definitions);
}

}  // namespace driver

Model load(const std::filesystem::path& path) { return driver::load_defined(path, {}); }
Model load_bytes(std::span<const std::byte> bytes) { return driver::load_defined(bytes, {}); }

void save(const std::filesystem::path& path, const Model& model) {
  plait_file::write(path, driver::contents_of(model));
}

}  // namespace plait
