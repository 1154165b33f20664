#include <plait/gguf.hpp>

#include "formats/gguf/header.hpp"
#include "formats/mapped_file.hpp"
#include "platform/machine.hpp"
#include "tensor/lazy/narrow.hpp"

namespace plait {
namespace {

/// Each tensor alone might be granted its memory, and the system would then kill the process.
void require_room_for(const std::vector<gguf::StoredTensor>& tensors) {
  const auto memory = static_cast<std::size_t>(platform::physical_memory());
  std::size_t bytes = 0;
  for (const gguf::StoredTensor& tensor : tensors) bytes += tensor.bytes.size();
  if (bytes > memory) {
    fail("its tensors take {} bytes, but this machine's memory has {}", bytes, memory);
  }
}

Tensor tensor_from(const gguf::StoredTensor& stored, Where where) {
  std::vector<Array> parts = parts_of(stored);
  if (!is_narrow(*stored.type)) return tensor::own(std::move(parts.front()));
  return tensor::narrow_tensor(std::move(parts), where, [&](const tensor::Values& values) {
    return from_parts(*stored.type, values);
  });
}

}  // namespace

Gguf load_gguf(const std::filesystem::path& path, Where where) {
  const MappedFile file = map_file(path);
  try {
    gguf::Header header = gguf::parse_header(file.bytes);
    require_room_for(header.tensors);
    Gguf contents = {std::move(header.metadata), {}};
    for (const gguf::StoredTensor& stored : header.tensors) {
      contents.tensors.emplace(stored.name, tensor_from(stored, where));
    }
    return contents;
  } catch (const Error& error) {
    fail("{}: {}", path.string(), error.what());
  }
}

}  // namespace plait
