#include "functions/arguments.hpp"

#include <array>

namespace plait::python {
namespace {

/// The items of a sequence or of a dict, or else `value` alone.
nb::list items_of(nb::handle value) {
  if (PyDict_Check(value.ptr())) return nb::borrow<nb::dict>(value).items();
  if (is_list_or_tuple(value)) return nb::list(value);
  nb::list single;
  single.append(value);
  return single;
}

template <class T>
std::optional<std::vector<T>> parse_each(nb::handle value) {
  std::vector<T> all;
  for (const nb::handle item : items_of(value)) {
    const std::optional<T> parsed = parse<T>(item);
    if (!parsed) return std::nullopt;
    all.push_back(*parsed);
  }
  return all;
}

}  // namespace

void define_functions(nb::module_& module, TensorClass& tensor) {
  define_creation(module);
  define_dtype_functions(module, tensor);
  define_elementwise(module);
  define_indexing(module, tensor);
  define_movement(module);
  define_network_ops(module);
  define_products(module);
  define_reductions(module);
  define_sorting(module);
}

Sizes SizeList::as_sizes() const {
  Sizes sizes;
  sizes.values = values;
  return sizes;
}

template <>
std::optional<SizeList> parse(nb::handle value) {
  auto sizes = parse_each<Size>(value);
  return sizes ? std::optional(SizeList{std::move(*sizes)}) : std::nullopt;
}

template <>
std::optional<NewShape> parse(nb::handle value) {
  auto dims = parse_each<Dim>(value);
  return dims ? std::optional<NewShape>(std::move(*dims)) : std::nullopt;
}

Tensor as_float(const Operand& x) { return as_dtype(x, result_dtype(std::array{x, Operand(0.0)})); }

Tensors promoted_all(const Tensors& tensors) {
  const DType dtype = result_dtype(std::vector<Operand>(tensors.begin(), tensors.end()));
  Tensors converted = tensors;
  for (Tensor& x : converted) x = as_dtype(x, dtype);
  return converted;
}

Tensors tensors_in(const char* op, const nb::args& arrays) {
  Tensors tensors;
  for (const nb::handle item : arrays) {
    const std::optional<Operand> operand = parse<Operand>(item);
    if (!operand) fail_type(std::string(op) + ": expected a tensor, got " + class_name(item));
    tensors.push_back(as_argument(*operand));
  }
  return tensors;
}

TensorTuple tuple_of(const Tensors& tensors) { return nb::tuple(nb::cast(tensors)); }

AxisRef axis_at(const Tensor& x, int position) {
  return x.axes().empty() ? AxisRef(position) : AxisRef(x.axes()[position]);
}

Axes axes_or_all(const Tensor& x, const std::optional<Axes>& axes) {
  if (axes) return *axes;
  std::vector<AxisRef> all;
  all.reserve(x.rank());
  for (int position = 0; position < x.rank(); ++position) all.push_back(axis_at(x, position));
  return all;
}

Line along_or_flat(const Tensor& x, const std::optional<AxisRef>& axis) {
  if (axis) return {x, *axis};
  if (x.rank() == 1) return {x, axis_at(x, 0)};
  if (!x.axes().empty()) {
    fail("the axes of " + to_string(x.shape()) + " have no order to flatten in; name an axis");
  }
  return {reshape(x, {-1}), 0};
}

Line along_or_only(const char* op, const Tensor& x, const std::optional<AxisRef>& axis) {
  if (!axis && x.rank() != 1) {
    fail(std::string(op) + ": it needs an axis, since the shape is " + to_string(x.shape()));
  }
  return along_or_flat(x, axis);
}

int choice_of(const char* parameter, nb::handle given, const std::vector<const char*>& choices) {
  std::string listed;
  for (int i = 0; i < std::ssize(choices); ++i) {
    if (given.equal(nb::str(choices[i]))) return i;
    listed += std::string(i == 0 ? "'" : ", '") + choices[i] + "'";
  }
  const std::string message =
      std::string(parameter) + " must be one of " + listed + ", not " + nb::repr(given).c_str();
  throw nb::value_error(message.c_str());
}

}  // namespace plait::python
