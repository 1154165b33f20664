#include <plait/gguf.hpp>

#include "tensors/convert.hpp"

namespace plait::python {
namespace {

/// Some vocabularies have tokens that are only part of a character.
nb::object from_gguf(const std::string& text) {
  PyObject* decoded = PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "surrogateescape");
  if (decoded == nullptr) throw nb::python_error();
  return nb::steal(decoded);
}

template <class T>
  requires std::is_arithmetic_v<T>
nb::object from_gguf(T number) {
  return nb::cast(number);
}

nb::object from_gguf(const GgufValue& value);

nb::object from_gguf(const std::vector<GgufValue>& values) {
  nb::list items;
  for (const GgufValue& value : values) items.append(from_gguf(value));
  return items;
}

nb::object from_gguf(const GgufValue& value) {
  return std::visit([](const auto& held) { return from_gguf(held); }, value.value);
}

Hinted<"tuple[dict[str, Any], dict[str, Tensor]]"> read_gguf(const std::filesystem::path& path) {
  const Gguf file = without_gil([&] { return load_gguf(path); });
  const nb::dict metadata;
  for (const auto& [key, value] : file.metadata) metadata[from_gguf(key)] = from_gguf(value);
  const nb::dict tensors;
  for (const auto& [name, x] : file.tensors) {
    tensors[from_gguf(name)] = nb::cast(x, nb::rv_policy::copy);
  }
  return nb::make_tuple(metadata, tensors);
}

}  // namespace

void define_gguf(nb::module_& module) {
  module.def("load_gguf", read_gguf, "path"_a,
             "The metadata and the tensors of a GGUF file, each by name.\n\n"
             "A linear layer's matrix is [outputs, inputs]. Tensors of a quantized type, of F16 or "
             "of BF16\nhave the dtype float32, but stay narrow in memory.");
}

}  // namespace plait::python
