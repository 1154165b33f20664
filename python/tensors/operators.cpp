// The operators of tensors and of dynamic sizes. They promote as promotion.hpp says.

#include <plait/ops.hpp>
#include <plait/ops/math.hpp>

#include <array>
#include <functional>
#include <string>

#include "functions/arguments.hpp"
#include "tensors/convert.hpp"
#include "tensors/promotion.hpp"

namespace plait::python {
namespace {

using Binary = Tensor (*)(const Operand&, const Operand&);

struct Operator {
  /// "add" stands for `__add__` and `__radd__`.
  const char* name;
  Binary apply;
  std::pair<Tensor, Tensor> (*prepare)(const Operand&, const Operand&) = promoted;

  Tensor operator()(const Operand& a, const Operand& b) const {
    const auto [x, y] = prepare(a, b);
    return apply(x, y);
  }
};

// clang-format off
constexpr auto arithmetic = std::to_array<Operator>({
    {"add", plait::operator+},
    {"sub", plait::operator-},
    {"mul", plait::operator*},
    {"truediv", plait::operator/, promoted_to_float},
    {"floordiv", plait::floor_divide},
    {"mod", plait::remainder},
    {"pow", plait::pow},
    {"and", plait::operator&},
    {"or", plait::operator|},
    {"xor", plait::operator^},
    {"lshift", plait::operator<<},
    {"rshift", plait::operator>>},
    {"matmul", promoting_matmul},
});

// Python reflects a comparison by itself.
constexpr auto orderings = std::to_array<Operator>({
    {"lt", plait::operator<},
    {"le", plait::operator<=},
    {"gt", plait::operator>},
    {"ge", plait::operator>=},
});
constexpr auto equalities = std::to_array<Operator>({
    {"eq", plait::operator==},
    {"ne", plait::operator!=},
});
// clang-format on

Operand operand_of(const Tensor& x) { return x; }
Operand operand_of(const DynamicSize& x) { return x.size; }

std::string special_name(const char* name, bool reflected = false) {
  return std::string(reflected ? "__r" : "__") + name + "__";
}

template <class Self>
void define_operator(nb::class_<Self>& type, const Operator& op, bool reflected = false) {
  const auto apply = [&op, reflected](const Self& self, const Operand& other) {
    return reflected ? op(other, operand_of(self)) : op(operand_of(self), other);
  };
  type.def(special_name(op.name, reflected).c_str(), apply, nb::is_operator());
}

template <class Self>
void define_tensor_operators(nb::class_<Self>& type) {
  for (const Operator& op : arithmetic) {
    define_operator(type, op);
    define_operator(type, op, true);
  }
  for (const Operator& op : orderings) define_operator(type, op);
  for (const bool reflected : {false, true}) {
    const auto both = [reflected](const Self& self, const Operand& other) {
      const auto [x, y] =
          reflected ? promoted(other, operand_of(self)) : promoted(operand_of(self), other);
      return std::pair(floor_divide(x, y), remainder(x, y));
    };
    type.def(special_name("divmod", reflected).c_str(), both, nb::is_operator());
  }
}

Tensor rounded(const Tensor& x, std::optional<int> digits) {
  if (digits.value_or(0) != 0) {
    fail("round: a tensor rounds to whole numbers, not to " + std::to_string(*digits) +
         " digits; scale it first");
  }
  return round(x);
}

void define_size(nb::module_& module) {
  nb::class_<DynamicSize> size(
      module, "Size", nb::is_final(),
      "An extent that depends on a dynamic axis, as a traced tensor's `shape` may have.\n\n"
      "With integers, `+ - * // %` and `divmod` give sizes, and `==` tells whether two are known "
      "to be equal.\n"
      "Other arithmetic gives a scalar tensor.");
  using Formula = Size (*)(const Size&, const Size&);
  const std::array<std::pair<const char*, Formula>, 5> formulas = {
      {{"add", plait::operator+ },
        {"sub", plait::operator- },
         {"mul", plait::operator* },
          {"floordiv", plait::operator/ }, {"mod", plait::operator% } } };
  for (const auto& row : formulas) {
    for (const bool reflected : {false, true}) {
      const auto apply = [formula = row.second, reflected](const DynamicSize& a, const Size& b) {
        return reflected ? formula(b, a.size) : formula(a.size, b);
      };
      size.def(special_name(row.first, reflected).c_str(), apply, nb::is_operator());
    }
  }
  for (const bool reflected : {false, true}) {
    const auto both = [reflected](const DynamicSize& a, const Size& b) {
      return reflected ? std::pair(b / a.size, b % a.size) : std::pair(a.size / b, a.size % b);
    };
    size.def(special_name("divmod", reflected).c_str(), both, nb::is_operator());
  }
  define_tensor_operators(size);
  size.def("__neg__", [](const DynamicSize& x) { return Size(0) - x.size; })
      .def(
          "__eq__", [](const DynamicSize& a, const Size& b) { return a.size == b; },
          nb::is_operator())
      .def("__hash__",
           [](const DynamicSize& x) { return std::hash<std::string>()(to_string(x.size)); })
      .def("__repr__", [](const DynamicSize& x) { return to_string(x.size); })
      // These two throw, in the library's words.
      .def("__index__", [](const DynamicSize& x) { return x.size.value(); })
      .def("__bool__", [](const DynamicSize& x) { return x.size.value() != 0; });
}

}  // namespace

void define_operators(nb::module_& module, TensorClass& tensor) {
  define_size(module);
  define_tensor_operators(tensor);
  for (const Operator& op : equalities) define_operator(tensor, op);
  tensor.attr("__hash__") = nb::none();
  tensor.def("__neg__", [](const Tensor& x) { return -Operand(x); })
      .def("__pos__", [](const Tensor& x) { return x; })
      .def("__invert__", [](const Tensor& x) { return ~Operand(x); })
      .def("__abs__", [](const Tensor& x) { return abs(x); })
      .def("__round__", rounded, "ndigits"_a = nb::none());
}

}  // namespace plait::python
