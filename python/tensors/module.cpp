#include "tensors/module.hpp"

#include "tensors/interpreter.hpp"

namespace plait::python {
namespace {

nb::module_ add_module(const char* name, const char* doc) {
  auto module = nb::borrow<nb::module_>(PyImport_AddModule(name));
  if (!module.is_valid()) throw nb::python_error();
  module.doc() = doc;
  return module;
}

}  // namespace

void define_tensors() {
  nb::module_ module = add_module("plait._tensors", "Tensors, their ops and their transforms.");
  connect_to_library();

  TensorClass tensor = define_tensor_class(module);
  define_exchange(module, tensor);
  define_gguf(module);
  define_operators(module, tensor);
  define_options(module);
  define_functions(module, tensor);

  define_trees(module);
  define_jit(module);
  define_transforms(module);
  define_control_flow(module);
  define_models(module);
  define_trainer(module);

  nb::module_ nn = add_module("plait._nn", "What plait.nn builds on.");
  define_layers(nn);
  define_optimizers(nn);
}

}  // namespace plait::python
