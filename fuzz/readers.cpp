#include "readers.hpp"

#include <plait/model.hpp>
#include <plait/npy.hpp>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <stdexcept>
#include <vector>

#include "base/error.hpp"
#include "formats/gguf/header.hpp"
#include "formats/safetensors.hpp"
#include "ir/build.hpp"
#include "sym/parse.hpp"

namespace plait::fuzz {
namespace {

using Bytes = std::span<const std::byte>;

void read_model(Bytes bytes) {
  const Model model = load_bytes(bytes);
  static_cast<void>(model.metadata());
  static_cast<void>(model.operation_count());
}

/// A mutation seldom keeps a header's length right. So in a file that starts with "{", a byte of 1
/// ends the header, and the length is put before it here.
std::vector<std::byte> with_header_length(Bytes bytes) {
  if (bytes.empty() || bytes.front() != std::byte{'{'}) return {bytes.begin(), bytes.end()};
  const auto end = std::ranges::find(bytes, std::byte{1});
  const std::uint64_t length = end - bytes.begin();
  std::vector<std::byte> file(sizeof(length));
  std::memcpy(file.data(), &length, sizeof(length));
  file.insert(file.end(), bytes.begin(), end);
  if (end != bytes.end()) file.insert(file.end(), end + 1, bytes.end());
  return file;
}

void read_plait(Bytes bytes) { read_model(with_header_length(bytes)); }

void read_tensors(Bytes bytes) {
  const std::vector<std::byte> file = with_header_length(bytes);
  for (const auto& [name, array] : parse_safetensors({file}).arrays)
    static_cast<void>(array.copy());
}

void read_gguf(Bytes bytes) {
  for (const gguf::StoredTensor& stored : gguf::parse_header(bytes).tensors) {
    std::vector<ir::Value> parts;
    for (const Array& part : gguf::parts_of(stored)) parts.push_back(ir::constant(part));
    if (gguf::from_parts(*stored.type, parts).shape() != ir::to_shape(stored.shape)) {
      throw std::logic_error("a tensor's parts do not give its shape");
    }
  }
}

void read_numpy(Bytes bytes) {
  static const int file = memfd_create("fuzz", 0);
  if (ftruncate(file, 0) != 0 || pwrite(file, bytes.data(), bytes.size(), 0) < 0) {
    throw std::runtime_error("cannot write to memory");
  }
  const std::string path = "/proc/self/fd/" + std::to_string(file);
  if (!bytes.empty() && bytes.front() == std::byte{'P'}) {
    load_npz(path);
  } else {
    load_npy(path);
  }
}

void read_expression(Bytes bytes) {
  std::map<std::string, sym::Symbol, std::less<>> symbols;
  const auto named = [&](std::string_view name) {
    const std::string text(name);
    return symbols
        .try_emplace(text,
                     name.starts_with('n') ? sym::Symbol::extent(text) : sym::Symbol::bounded(text))
        .first->second;
  };
  const sym::Expr expr =
      sym::parse({reinterpret_cast<const char*>(bytes.data()), bytes.size()}, named);
  static_cast<void>(expr.bounds());
  sym::Values values;
  for (const auto& [name, symbol] : symbols) values[symbol] = std::ssize(name) + 1;
  if (evaluate(sym::parse(to_string(expr), named), values) != evaluate(expr, values)) {
    throw std::logic_error("an expression has another value once it is printed and read again");
  }
}

}  // namespace

bool try_reader(std::string_view reader, std::span<const std::byte> bytes) {
  static const std::map<std::string_view, void (*)(Bytes)> readers = {
      {"onnx", read_model}, {"plait", read_plait}, {"safetensors", read_tensors},
      {"gguf", read_gguf},  {"numpy", read_numpy}, {"expression", read_expression}};
  try {
    readers.at(reader)(bytes);
    return true;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace plait::fuzz
