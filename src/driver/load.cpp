#include "driver/load.hpp"

#include <plait/save.hpp>

#include "base/error.hpp"
#include "base/float_mode.hpp"
#include "driver/model.hpp"
#include "driver/weights/weights.hpp"
#include "formats/onnx/export/export.hpp"
#include "formats/onnx/import.hpp"
#include "formats/onnx/weights/write.hpp"
#include "formats/plait_file/file.hpp"
#include "formats/snapshot.hpp"
#include "platform/paths.hpp"
#include "rewrite/define.hpp"
#include "transform/autodiff/standard_composites.hpp"
#include "transform/call_keys.hpp"

namespace plait {
namespace driver {
namespace {

Model read_plait_file(const MappedFile& file, const ir::Definitions& definitions) {
  plait_file::Contents contents = plait_file::read(file);
  const ir::Function as_stored = contents.unfolded.value_or(contents.function);
  const auto settled = [&](const ir::Function& stored) {
    const ir::Function f =
        transform::disown_edited_composites(transform::raise_fixed_draws(stored));
    return definitions.empty() ? f : rewrite::define_opaque_nodes(f, definitions);
  };
  contents.function = settled(contents.function);
  if (contents.unfolded) contents.unfolded = settled(*contents.unfolded);
  Model::State state = make_model(std::move(contents)).state();
  if (definitions.empty()) state.stored = as_stored;
  return Model(std::make_shared<const Model::State>(std::move(state)));
}

Model read_model(const MappedFile& snapshot, const std::optional<std::filesystem::path>& path,
                 const ir::Definitions& definitions) {
  const DefaultFloatMode mode;
  return plait_file::is_plait_file(path.value_or(""), snapshot.bytes)
             ? read_plait_file(snapshot, definitions)
             : make_model(onnx::import_model(snapshot, path, definitions));
}

}  // namespace

Model load_defined(const std::filesystem::path& path, const ir::Definitions& definitions) {
  const MappedFile snapshot = snapshot_of(OpenFile(path));
  try {
    return read_model(snapshot, path, definitions);
  } catch (const Error& error) {
    fail("{}: {}", path.string(), error.what());
  }
}

Model load_defined(std::span<const std::byte> bytes, const ir::Definitions& definitions) {
  return read_model(snapshot_of(bytes), std::nullopt, definitions);
}

}  // namespace driver

Model load(const std::filesystem::path& path) { return driver::load_defined(path, {}); }
Model load_bytes(std::span<const std::byte> bytes) { return driver::load_defined(bytes, {}); }

void save(const std::filesystem::path& path, const Model& model) {
  if (!platform::has_extension(path, ".onnx")) {
    plait_file::write(path, driver::contents_of(model));
  } else if (const std::optional<onnx::Source>& source = model.state().source) {
    write_with_weights(path, *source, {});
  } else {
    onnx::export_model(path, driver::exact_contents_of(model));
  }
}

}  // namespace plait
