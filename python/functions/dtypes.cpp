// Conversions, questions about promotion, and the way from a tensor to its functions.

#include "functions/arguments.hpp"

namespace plait::python {
namespace {

/// A dtype counts as a tensor of it would.
Operand promotable(const char* op, nb::handle value) {
  if (const std::optional<Operand> operand = parse<Operand>(value)) return *operand;
  if (const std::optional<DType> dtype = parse<DType>(value)) return zeros({}, *dtype);
  fail_type(std::string(op) + ": expected a tensor, a dtype or a number, got " + class_name(value));
}

DType result_type(const nb::args& given) {
  std::vector<Operand> operands;
  for (const nb::handle item : given) operands.push_back(promotable("result_type", item));
  if (operands.empty()) throw nb::value_error("result_type: it needs a tensor or a dtype");
  return result_dtype(operands);
}

bool can_cast(const Hinted<"Tensor | DTypeLike">& from, DType to) {
  const DType dtype = promotable("can_cast", from).dtype();
  return kind_of(dtype) == kind_of(to) && try_promote(dtype, to) == to;
}

Hinted<"Any"> array_namespace(const Tensor& /*x*/, const Hinted<"str">& version) {
  if (!version.is_none()) {
    choice_of("api_version", version, {"2021.12", "2022.12", "2023.12", "2024.12"});
  }
  return nb::module_::import_("plait");
}

/// A new tensor, even in the dtype of `x`.
Tensor converted(const Tensor& x, DType dtype) {
  return x.dtype() == dtype ? cast(x, dtype) : as_dtype(x, dtype);
}

}  // namespace

void define_dtype_functions(nb::module_& module, TensorClass& tensor) {
  tensor.def("__array_namespace__", array_namespace, nb::kw_only(), "api_version"_a = nb::none(),
             "The module `plait`, which is the array API standard's namespace for tensors.");
  const char* const cast_doc =
      "`x` in another dtype.\n\n"
      "Integers wrap. A float goes to an integer towards 0, and saturates; NaN gives 0.";
  module.def("cast", converted, "x"_a, "dtype"_a, cast_doc);
  module.def(
      "astype",
      [](const Tensor& x, DType dtype, bool copy, const DeviceName& device) -> Hinted<"Tensor"> {
        require_host(device);
        const bool stays = !copy && x.dtype() == dtype && !has_exact_values(x);
        return stays ? nb::find(x) : nb::cast(converted(x, dtype));
      },
      "x"_a, "dtype"_a, nb::kw_only(), "copy"_a = true, "device"_a = nb::none(), cast_doc);
  module.def("result_type", result_type,
             nb::sig("def result_type(*arrays_and_dtypes: Operand | DTypeLike) -> DType"),
             "The dtype that tensors, dtypes and numbers promote to.");
  module.def("can_cast", can_cast, "from_"_a, "to"_a,
             "Whether the array API standard's rules promote the dtype `from_` to `to`.");
}

}  // namespace plait::python
