#include "tensors/convert.hpp"

#include <array>
#include <limits>
#include <string_view>

#include "tensors/promotion.hpp"

namespace plait::python {
namespace {

/// In the order of `DType`.
constexpr std::array standard_names = {"bool",     "int8",    "int16",  "int32",  "int64",
                                       "uint8",    "uint16",  "uint32", "uint64", "float16",
                                       "bfloat16", "float32", "float64"};

/// The members of `plait._native.DType`, in that order.
const std::array<nb::handle, standard_names.size()>& dtype_objects() {
  static const auto objects = [] {
    std::array<nb::handle, standard_names.size()> all;
    for (std::size_t i = 0; i < all.size(); ++i) all[i] = nb::type<DType>()(i).release();
    return all;
  }();
  return objects;
}

bool is_of(nb::handle value, nb::handle type) {
  return PyObject_TypeCheck(value.ptr(), reinterpret_cast<PyTypeObject*>(type.ptr())) != 0;
}

bool is_sequence(nb::handle value) { return is_list_or_tuple(value) || PyRange_Check(value.ptr()); }

/// Python's or NumPy's. A tensor is none, since its `__index__` would be a hidden read.
std::optional<std::int64_t> parse_integer(nb::handle value) {
  if (PyIndex_Check(value.ptr()) == 0 || PyBool_Check(value.ptr()) || nb::inst_check(value)) {
    return std::nullopt;
  }
  int overflow = 0;
  const std::int64_t integer = PyLong_AsLongLongAndOverflow(value.ptr(), &overflow);
  if (overflow != 0) fail(std::string(nb::str(value).c_str()) + " does not fit 64 bits");
  if (integer != -1 || PyErr_Occurred() == nullptr) return integer;
  PyErr_Clear();
  return std::nullopt;
}

std::optional<Dim> parse_named_dim(nb::handle name, nb::handle extent) {
  const std::optional<Axis> axis = parse<Axis>(name);
  const std::optional<Size> size = parse<Size>(extent);
  if (!axis || !size) return std::nullopt;
  return Dim(*axis, *size);
}

Operand integer_operand(nb::handle value) {
  int overflow = 0;
  const std::int64_t integer = PyLong_AsLongLongAndOverflow(value.ptr(), &overflow);
  if (overflow == 0) return integer;
  const std::uint64_t large = PyLong_AsUnsignedLongLong(value.ptr());
  if (PyErr_Occurred() == nullptr) return large;
  // Only a float can hold it.
  PyErr_Clear();
  const double real = PyLong_AsDouble(value.ptr());
  if (PyErr_Occurred() != nullptr) throw nb::python_error();
  return real;
}

Operand list_operand(nb::handle list) {
  Tensor x = copy_to_tensor(list);
  return x.dtype() == DType::f32 ? with_exact_values(x, copy_to_tensor(list, DType::f64)) : x;
}

}  // namespace

template <>
std::optional<Axis> parse(nb::handle value) {
  if (!PyUnicode_Check(value.ptr())) return std::nullopt;
  Py_ssize_t size = 0;
  const char* text = PyUnicode_AsUTF8AndSize(value.ptr(), &size);
  if (text == nullptr) throw nb::python_error();
  return Axis(std::string_view(text, size));
}

template <>
std::optional<AxisRef> parse(nb::handle value) {
  if (const std::optional<Axis> name = parse<Axis>(value)) return *name;
  const std::optional<std::int64_t> position = parse_integer(value);
  if (!position) return std::nullopt;
  if (!std::in_range<int>(*position)) fail("there is no axis " + std::to_string(*position));
  return static_cast<int>(*position);
}

template <>
std::optional<Axes> parse(nb::handle value) {
  if (const std::optional<AxisRef> single = parse<AxisRef>(value)) return *single;
  if (!is_sequence(value)) return std::nullopt;
  std::vector<AxisRef> axes;
  for (const nb::handle item : value) {
    const std::optional<AxisRef> axis = parse<AxisRef>(item);
    if (!axis) return std::nullopt;
    axes.push_back(*axis);
  }
  return axes;
}

template <>
std::optional<Size> parse(nb::handle value) {
  if (const std::optional<std::int64_t> number = parse_integer(value)) return *number;
  if (!nb::isinstance<DynamicSize>(value)) return std::nullopt;
  return nb::cast<const DynamicSize&>(value).size;
}

template <>
std::optional<Dim> parse(nb::handle value) {
  if (const std::optional<Size> size = parse<Size>(value)) return *size;
  if (PyTuple_Check(value.ptr()) && nb::len(value) == 2) return parse_named_dim(value[0], value[1]);
  if (!PyDict_Check(value.ptr()) || nb::len(value) != 1) return std::nullopt;
  const auto [name, extent] = *nb::borrow<nb::dict>(value).begin();
  return parse_named_dim(name, extent);
}

template <>
std::optional<Shape> parse(nb::handle value) {
  std::vector<std::optional<Dim>> parsed;
  if (PyDict_Check(value.ptr())) {
    for (const auto [name, extent] : nb::borrow<nb::dict>(value)) {
      parsed.push_back(parse_named_dim(name, extent));
    }
  } else if (is_sequence(value)) {
    for (const nb::handle item : value) parsed.push_back(parse<Dim>(item));
  } else {
    parsed.push_back(parse<Dim>(value));
  }
  std::vector<Dim> dims;
  for (const std::optional<Dim>& dim : parsed) {
    if (!dim) return std::nullopt;
    dims.push_back(*dim);
  }
  return Shape(std::move(dims));
}

template <>
std::optional<DType> parse(nb::handle value) {
  const auto& objects = dtype_objects();
  const auto* found = std::ranges::find(objects, value.ptr(), &nb::handle::ptr);
  if (found != objects.end()) return static_cast<DType>(found - objects.begin());

  static const nb::handle numpy_dtype = imported("numpy", "dtype");
  if (!PyUnicode_Check(value.ptr()) && !value.is_type() && !is_of(value, numpy_dtype)) {
    return std::nullopt;
  }
  // NumPy knows this name only once ml_dtypes has been imported.
  if (PyUnicode_Check(value.ptr()) && value.equal(nb::str(standard_name(DType::bf16)))) {
    return DType::bf16;
  }
  const nb::str name(numpy_dtype(value).attr("name"));
  const auto* named = std::ranges::find(standard_names, std::string_view(name.c_str()));
  if (named == standard_names.end()) fail_type(std::string("Plait has no dtype ") + name.c_str());
  return static_cast<DType>(named - standard_names.begin());
}

template <>
std::optional<Operand> parse(nb::handle value) {
  if (nb::isinstance<Tensor>(value)) return nb::cast<const Tensor&>(value);
  // NumPy's float64 is a float too, but has a dtype of its own.
  if (is_numpy(value)) return copy_to_tensor(value);
  if (is_list_or_tuple(value)) return list_operand(value);
  if (PyFloat_Check(value.ptr())) return PyFloat_AsDouble(value.ptr());
  if (PyBool_Check(value.ptr())) return Operand(value.ptr() == Py_True);
  if (PyLong_Check(value.ptr())) return integer_operand(value);
  if (nb::isinstance<DynamicSize>(value)) return nb::cast<const DynamicSize&>(value).size;
  return std::nullopt;
}

nb::object to_python(const Axis& axis) { return nb::str(axis.name().data(), axis.name().size()); }

nb::object to_python(const AxisRef& axis) {
  return axis.axis ? to_python(*axis.axis) : nb::int_(axis.position);
}

nb::object to_python(const Axes& axes) {
  nb::list all;
  for (const AxisRef& axis : axes) all.append(to_python(axis));
  return nb::tuple(all);
}

nb::object to_python(const Size& size) {
  return size.is_dynamic() ? nb::cast(DynamicSize{size}) : nb::int_(size.value());
}

nb::object to_python(DType dtype) {
  return nb::borrow(dtype_objects()[static_cast<std::size_t>(dtype)]);
}

const char* standard_name(DType dtype) { return standard_names[static_cast<std::size_t>(dtype)]; }

bool is_numpy(nb::handle value) {
  static const nb::handle array = imported("numpy", "ndarray");
  static const nb::handle scalar = imported("numpy", "generic");
  return is_of(value, array) || is_of(value, scalar);
}

bool is_list_or_tuple(nb::handle value) {
  return PyList_Check(value.ptr()) || PyTuple_Check(value.ptr());
}

Tensor require_tensor(const std::string& role, nb::handle value) {
  if (!is_list_or_tuple(value)) {
    if (const std::optional<Operand> operand = parse<Operand>(value)) return as_tensor(*operand);
  }
  fail_type(role + " must be a tensor, not a " + class_name(value));
}

nb::handle try_make_tensor(nb::handle value) noexcept {
  try {
    const std::optional<Operand> operand = parse<Operand>(value);
    return operand ? nb::cast(as_argument(*operand)).release() : nb::handle();
  } catch (const std::exception&) {
    return {};
  }
}

void require_host(const std::optional<std::string>& device) {
  if (!device || *device == "cpu") return;
  fail("expected the device \"cpu\", got \"" + *device +
       "\": tensors are read in the host's memory, and set_tensor_options says where they are "
       "computed");
}

}  // namespace plait::python
