#include "tensors/module.hpp"

#include "tensors/interpreter.hpp"

namespace plait::python {

void define_tensors() {
  auto module = nb::borrow<nb::module_>(PyImport_AddModule("plait._tensors"));
  if (!module.is_valid()) throw nb::python_error();
  module.doc() = "Tensors, their ops and their transforms.";
  report_python_lines();

  TensorClass tensor = define_tensor_class(module);
  define_exchange(module, tensor);
  define_gguf(module);
  define_operators(module, tensor);
  define_options(module);
}

}  // namespace plait::python
