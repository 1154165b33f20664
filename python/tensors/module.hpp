#pragma once

// The module plait._tensors, all of whose public names are `plait`'s too. A file that adds to it
// has one `define_` function, which is declared here and called in module.cpp.
//
// A function's signature and docstring are written once, in its `def`: scripts/write_stubs.py
// makes the type stub from them. It need not pass a `Where`, since errors find the Python line by
// themselves.

#include <nanobind/nanobind.h>
#include <plait/tensor.hpp>

namespace nb = nanobind;

namespace plait::python {

using namespace nb::literals;

using TensorClass = nb::class_<Tensor>;

/// Makes the module. `plait._native` must have its types already.
void define_tensors();

/// The class, with its attributes and its reads.
TensorClass define_tensor_class(nb::module_& module);
void define_exchange(nb::module_& module, TensorClass& tensor);
void define_gguf(nb::module_& module);
void define_operators(nb::module_& module, TensorClass& tensor);
void define_options(nb::module_& module);
/// The ops, in ../functions/.
void define_functions(nb::module_& module, TensorClass& tensor);

// In transforms/.
void define_trees(nb::module_& module);
void define_jit(nb::module_& module);
void define_transforms(nb::module_& module);
void define_control_flow(nb::module_& module);

// In models/. The last two add to plait._nn, on which plait.nn builds.
void define_models(nb::module_& module);
void define_trainer(nb::module_& module);
void define_layers(nb::module_& module);
void define_optimizers(nb::module_& module);

}  // namespace plait::python
