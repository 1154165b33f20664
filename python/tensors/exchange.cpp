// Tensors to and from NumPy, and any library that speaks DLPack.

#include <plait/bindings.hpp>
#include <plait/ops.hpp>
#include <plait/ops/arranging.hpp>

#include "arrays.hpp"
#include "tensors/convert.hpp"
#include "tensors/promotion.hpp"

namespace plait::python {
namespace {

using Names = std::optional<std::vector<Axis>>;
using Pair = std::pair<int, int>;

constexpr Pair dlpack_host = {nb::device::cpu::value, 0};

/// A view of a contiguous NumPy array, and that array.
std::pair<Array, nb::object> elements_of(nb::handle value, std::optional<DType> dtype,
                                         bool may_copy, bool by_dlpack) {
  static const nb::handle as_elements = imported("plait._arrays", "as_elements");
  const nb::object found = as_elements(value, dtype, may_copy, by_dlpack);
  nb::object array = found[1];
  return {BorrowedArray(array, nb::cast<DType>(found[0])).view(), array};
}

Tensor share(const std::pair<Array, nb::object>& elements, const Names& axes) {
  const auto& [view, owner] = elements;
  return detail::share_memory(
      Array::view(view.dtype(), view.shape(), view.data(), share_with_library(owner)),
      axes.value_or(std::vector<Axis>()));
}

Tensor with_names(const Tensor& x, const Names& axes) {
  return !axes || *axes == x.axes() ? x : named(x, *axes);
}

bool holds_tensors(nb::handle list, int depth = 0) {
  constexpr int deepest = 64;
  if (depth > deepest) fail("the list contains itself, or is more than 64 deep");
  const nb::tuple items(list);
  for (std::size_t i = 0; i < items.size(); ++i) {
    const nb::handle item = PyTuple_GET_ITEM(items.ptr(), i);
    if (is_list_or_tuple(item)) {
      if (holds_tensors(item, depth + 1)) return true;
    } else if (nb::isinstance<Tensor>(item) || nb::isinstance<DynamicSize>(item)) {
      return true;
    }
  }
  return false;
}

/// Reading the items instead would cut them off from derivatives, and fail under a transform.
Tensor stack_items(nb::handle list, std::optional<DType> dtype) {
  std::vector<Operand> items;
  for (const nb::handle item : list) {
    const auto operand = is_list_or_tuple(item) && dtype ? std::nullopt : parse<Operand>(item);
    items.push_back(operand ? *operand : Operand(copy_to_tensor(item, dtype)));
  }
  return stack_along(as_dtype(items, dtype ? *dtype : result_dtype(items)), 0);
}

Tensor asarray(const Hinted<"TensorLike">& value, std::optional<DType> dtype,
               const std::optional<std::string>& device, std::optional<bool> copy,
               const Names& axes) {
  require_host(device);
  if (nb::isinstance<Tensor>(value) || nb::isinstance<DynamicSize>(value)) {
    const auto x = nb::cast<Operand>(value);
    if (copy == false && dtype.value_or(x.dtype()) != x.dtype()) {
      throw nb::value_error("copy=False, but another dtype needs a copy");
    }
    return with_names(as_dtype(x, dtype.value_or(x.dtype())), axes);
  }
  if (copy == false) return share(elements_of(value, dtype, false, false), axes);
  return copy_to_tensor(value, dtype, axes.value_or(std::vector<Axis>()));
}

Tensor from_dlpack(const Hinted<"SupportsDLPack">& value, const std::optional<std::string>& device,
                   std::optional<bool> copy, const Names& axes) {
  require_host(device);
  if (nb::isinstance<Tensor>(value)) return with_names(nb::cast<Tensor>(value), axes);
  nb::getattr(value, "__dlpack__");  // The standard wants its AttributeError.
  if (copy == true) return copy_to_tensor(value, std::nullopt, axes.value_or(std::vector<Axis>()));
  return share(elements_of(value, std::nullopt, copy != false, true), axes);
}

Array read_shared(const Tensor& x) {
  return without_gil([&] { return detail::shared_elements(x); });
}

Hinted<"NDArray[Any]"> to_array(const Tensor& x, const Hinted<"Any">& dtype,
                                std::optional<bool> copy) {
  nb::object array = read_as_numpy(x);
  const bool converts = !dtype.is_none() && !array.attr("dtype").equal(dtype);
  if (converts && copy == false)
    throw nb::value_error("copy=False, but another dtype needs a copy");
  if (converts) return array.attr("astype")(dtype);
  return copy == true ? array.attr("copy")() : array;
}

Hinted<"Any"> to_dlpack(const Tensor& x, const Hinted<"object">& stream,
                        const std::optional<Pair>& max_version,
                        const std::optional<Pair>& dl_device, std::optional<bool> copy) {
  if (!stream.is_none()) throw nb::buffer_error("__dlpack__: the host has no streams");
  if (dl_device.value_or(dlpack_host) != dlpack_host) {
    throw nb::buffer_error("__dlpack__: a tensor can be exported to the host's memory alone");
  }
  const Array array = read_shared(x);
  nb::dlpack::dtype dtype = numpy_dtype(array.dtype());
  if (array.dtype() == DType::bf16) {
    dtype.code = static_cast<std::uint8_t>(nb::dlpack::dtype_code::Bfloat);
  }
  const nb::object exporter = copy == true
                                  ? nb::cast(to_ndarray<nb::array_api>(array.copy(), dtype))
                                  : nb::cast(to_ndarray<nb::array_api, nb::ro>(array, dtype));
  return exporter.attr("__dlpack__")("max_version"_a = nb::cast(max_version));
}

}  // namespace

Tensor copy_to_tensor(nb::handle value, std::optional<DType> dtype, const std::vector<Axis>& axes) {
  if (is_list_or_tuple(value) && holds_tensors(value)) {
    return with_names(stack_items(value, dtype), axes.empty() ? Names() : axes);
  }
  const auto [view, owner] = elements_of(value, dtype, true, false);
  return Tensor::from(view, axes);
}

nb::object read_as_numpy(const Tensor& x) {
  const Array array = read_shared(x);
  nb::object shared = nb::cast(to_ndarray<nb::numpy, nb::ro>(array, numpy_dtype(array.dtype())));
  if (array.dtype() != DType::bf16) return shared;
  static const nb::handle bfloat16 = imported("ml_dtypes", "bfloat16");
  return shared.attr("view")(bfloat16);
}

void define_exchange(nb::module_& module, TensorClass& tensor) {
  module.def("asarray", asarray, "obj"_a, nb::kw_only(), "dtype"_a = nb::none(),
             "device"_a = nb::none(), "copy"_a = nb::none(), "axes"_a = nb::none(),
             "Makes a tensor from an array of any library, or from Python's numbers and lists.\n\n"
             "Args:\n"
             "    obj: The values.\n"
             "    dtype: By default an array keeps its dtype, Python's floats give float32,\n"
             "        and its integers give int64.\n"
             "    device: Only \"cpu\" is accepted. See `set_tensor_options`.\n"
             "    copy: The values are copied unless this is False. Do not write to a shared\n"
             "        array while a result that depends on it is yet to be read.\n"
             "    axes: A name for each axis. Without names, the tensor is positional.");
  module.def("from_dlpack", from_dlpack, "x"_a, nb::kw_only(), "device"_a = nb::none(),
             "copy"_a = nb::none(), "axes"_a = nb::none(),
             "Makes a tensor that shares the memory of another library's array.\n\n"
             "An array that is not contiguous is copied. `axes` has a name for each axis. Do\n"
             "not write to the array while a result that depends on it is yet to be read.");
  tensor
      .def("__array__", to_array, "dtype"_a = nb::none(), "copy"_a = nb::none(),
           "A read. Unless it is a copy, the array shares the tensor's memory and is read-only.")
      .def("__dlpack__", to_dlpack, nb::kw_only(), "stream"_a = nb::none(),
           "max_version"_a = nb::none(), "dl_device"_a = nb::none(), "copy"_a = nb::none(),
           "A read. Unless it is a copy, the consumer must not write to the memory.")
      .def("__dlpack_device__", [](const Tensor&) { return dlpack_host; });
  // So that NumPy leaves `array + tensor` to the tensor.
  tensor.attr("__array_priority__") = 100;
}

}  // namespace plait::python
