// The class `Tensor`: its attributes, and its reads as Python's own values.

#include <plait/ops.hpp>

#include <numeric>

#include "tensors/convert.hpp"
#include "tensors/promotion.hpp"

namespace plait::python {
namespace {

Hinted<"tuple[int | Size, ...]"> extents_of(const Tensor& x) {
  nb::list extents;
  for (const Dim& dim : x.shape()) extents.append(to_python(dim.extent));
  return nb::tuple(extents);
}

Hinted<"tuple[str, ...]"> names_of(const Tensor& x) { return to_python(Axes(x.axes())); }

Size element_count(const Tensor& x) {
  Size count = 1;
  for (const Dim& dim : x.shape()) count = count * dim.extent;
  return count;
}

Tensor swap_last_axes(const Tensor& x) {
  if (x.rank() < 2) fail("mT: expected 2 axes or more, but the shape is " + to_string(x.shape()));
  std::vector<AxisRef> order;
  order.reserve(x.rank());
  for (int i = 0; i < x.rank(); ++i) order.push_back(x.axes().empty() ? AxisRef(i) : x.axes()[i]);
  std::swap(order[x.rank() - 2], order[x.rank() - 1]);
  return permute(x, order);
}

Tensor transposed(const Tensor& x) {
  if (x.rank() != 2) fail("T: expected 2 axes, but the shape is " + to_string(x.shape()));
  return swap_last_axes(x);
}

nb::object only_element(const Tensor& x) {
  const Size count = element_count(x);
  if (!count.is_dynamic() && count != 1) {
    fail_type("expected one element, but the shape is " + to_string(x.shape()));
  }
  return read_as_numpy(x).attr("item")();
}

nb::int_ as_index(const Tensor& x) {
  if (x.rank() != 0 || kind_of(x.dtype()) != Kind::integer) {
    fail_type("only an integer scalar is an index, not " + std::string(to_string(x.dtype())) +
              to_string(x.shape()));
  }
  return nb::int_(only_element(x));
}

std::string text_of(const Tensor& x) {
  if (x.state() == nullptr) return "Tensor (given up to jit)";
  return without_gil([&] { return to_string(x); });
}

nb::str formatted(const Tensor& x, const nb::str& format) {
  if (nb::len(format) == 0) return nb::str(text_of(x).c_str());
  return nb::str(only_element(x).attr("__format__")(format));
}

void define_attributes(TensorClass& tensor) {
  tensor.def_prop_ro("dtype", &Tensor::dtype, "The type of the elements.")
      .def_prop_ro("ndim", &Tensor::rank, "The number of axes.")
      .def_prop_ro(
          "shape", extents_of,
          "The size of each axis, in order. A dynamic axis has a `Size` instead of an int.")
      .def_prop_ro("axes", names_of,
                   "The names of the axes, in order. It is empty for a positional tensor.")
      .def_prop_ro("size", element_count, "The number of elements.")
      .def_prop_ro("T", transposed, "A matrix with its two axes swapped.")
      .def_prop_ro("mT", swap_last_axes, "The tensor with its last two axes swapped.")
      .def_prop_ro(
          "device", [](const Tensor&) { return "cpu"; },
          "Always \"cpu\", where it is read. `set_tensor_options` says where it is computed.")
      .def(
          "to_device",
          [](const Tensor& x, const std::string& device, const Hinted<"object">& stream) {
            require_host(device);
            if (!stream.is_none()) fail("to_device: the host has no streams");
            return x;
          },
          "device"_a, nb::kw_only(), "stream"_a = nb::none(),
          "Returns the same tensor, for the array API standard. `device` must be \"cpu\".")
      .def(
          "extent", [](const Tensor& x, const AxisRef& axis) { return x.extent(axis); }, "axis"_a,
          "The extent of an axis, by name or by position.")
      .def("has", &Tensor::has, "axis"_a, "Whether an axis has this name.")
      .def("__len__", [](const Tensor& x) {
        if (x.rank() == 0) fail_type("a scalar has no length");
        return x.shape()[0].extent.value();
      });
}

void define_reads(TensorClass& tensor) {
  tensor
      .def(
          "item", [](const Tensor& x) -> Hinted<"Any"> { return only_element(x); },
          "Reads the only element, as a bool, an int or a float.")
      .def(
          "tolist",
          [](const Tensor& x) -> Hinted<"Any"> { return read_as_numpy(x).attr("tolist")(); },
          "Reads the elements, as nested lists.")
      .def("__bool__", [](const Tensor& x) { return nb::bool_(only_element(x)); })
      .def("__int__", [](const Tensor& x) { return nb::int_(only_element(x)); })
      .def("__float__", [](const Tensor& x) { return nb::float_(only_element(x)); })
      .def(
          "__complex__", [](const Tensor& x) -> Hinted<"complex"> {
            return nb::handle(&PyComplex_Type)(only_element(x));
          })
      .def("__index__", as_index)
      .def("__repr__", text_of)
      .def("__format__", formatted);
}

void define_copies(TensorClass& tensor) {
  using Pickled = std::pair<Hinted<"NDArray[Any]">, std::vector<Axis>>;
  tensor.def("__copy__", [](const Tensor& x) { return x; })
      .def("__deepcopy__", [](const Tensor& x, const Hinted<"object">&) { return x; })
      .def("__getstate__", [](const Tensor& x) { return Pickled(read_as_numpy(x), x.axes()); })
      .def("__setstate__", [](nb::handle place, const Pickled& state) {
        // nanobind would do this itself, but not for a class that signatures show as `Operand`.
        if (!nb::isinstance<Tensor>(place) || nb::inst_ready(place)) {
          fail_type("__setstate__: a tensor never changes");
        }
        std::construct_at(nb::inst_ptr<Tensor>(place),
                          copy_to_tensor(state.first, std::nullopt, state.second));
        nb::inst_mark_ready(place);
      });
}

}  // namespace

TensorClass define_tensor_class(nb::module_& module) {
  const nb::handle dtypes = nb::type<DType>();
  dtypes.attr("__str__") = dtypes.attr("__repr__") = nb::cpp_function(
      [](DType dtype) { return std::string("plait.") + standard_name(dtype); }, nb::is_method());

  TensorClass tensor(module, "Tensor", nb::is_final(), nb::is_weak_referenceable(),
                     "An immutable array, whose axes have names or positions.\n\n"
                     "Ops only record what to do. A read, such as `np.asarray(x)` or `float(x)`, "
                     "compiles and runs what it needs.");
  define_attributes(tensor);
  define_reads(tensor);
  define_copies(tensor);
  module.def(
      "evaluate", [](const std::vector<Tensor>& tensors) { evaluate(tensors); }, "tensors"_a,
      nb::call_guard<Unlocked>(),
      "Computes several lazy tensors now, in one program.\n\n"
      "The tensors share their common work, and reading them afterwards computes\n"
      "nothing.");
  return tensor;
}

}  // namespace plait::python
