#pragma once

// How Python's values become the arguments of ops. With this header, a bound function takes each of
// these types, and vectors and optionals of them. python/plait/_types.py names them for the stubs.
//
//     Axis      "batch". One name also serves for a vector of them
//     AxisRef   "batch", or -1
//     Axes      one of those, or a sequence of them
//     Size      6, or the `Size` of a dynamic axis
//     Dim       6, ("batch", 6), or {"batch": 6}
//     Shape     6, (2, 3), or {"batch": 2, "pixel": 3}
//     DType     plait.float32, or one of NumPy's spellings
//     Operand   a tensor, a number, a `Size`, NumPy's array or scalar, or a list or tuple of those.
//               promotion.hpp has the rules
//     Tensor    the same; a number has its default dtype

#include <nanobind/nanobind.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>
#include <plait/axis.hpp>
#include <plait/tensor.hpp>

#include <algorithm>
#include <exception>
#include <optional>

#include "tensors/interpreter.hpp"
#include "tensors/module.hpp"

namespace plait::python {

/// Python's class `Size`. A size that is a number is an `int` instead.
struct DynamicSize {
  Size size;
};

/// Nothing if `value` is of another kind. Throws if it is of the right kind, but not valid.
template <class T>
std::optional<T> parse(nb::handle value);

// clang-format off
template <> std::optional<Axis> parse(nb::handle value);
template <> std::optional<AxisRef> parse(nb::handle value);
template <> std::optional<Axes> parse(nb::handle value);
template <> std::optional<Size> parse(nb::handle value);
template <> std::optional<Dim> parse(nb::handle value);
template <> std::optional<Shape> parse(nb::handle value);
template <> std::optional<DType> parse(nb::handle value);
template <> std::optional<Operand> parse(nb::handle value);
// clang-format on

nb::object to_python(const Axis& axis);
nb::object to_python(const AxisRef& axis);
nb::object to_python(const Axes& axes);
nb::object to_python(const Size& size);
nb::object to_python(DType dtype);

/// "float32", as NumPy and the array API standard have it.
const char* standard_name(DType dtype);

/// Whether `value` is an array or a scalar of NumPy's.
bool is_numpy(nb::handle value);

bool is_list_or_tuple(nb::handle value);

/// A tensor of its own with the elements of `value`: an array of any library, or Python's numbers.
/// A list that holds tensors is stacked, and not read.
Tensor copy_to_tensor(nb::handle value, std::optional<DType> dtype = std::nullopt,
                      const std::vector<Axis>& axes = {});

/// An operand as a tensor. Throws for anything else, which it calls `role`; also for a list, which
/// would be a tree here.
Tensor require_tensor(const std::string& role, nb::handle value);

/// A new `Tensor` object for an operand; null for anything else, or if it is not valid.
nb::handle try_make_tensor(nb::handle value) noexcept;

/// A read. The array shares the tensor's memory, and cannot be written to.
nb::object read_as_numpy(const Tensor& x);

/// Throws unless `device` is None or "cpu", as the array API standard's `device=` must be.
void require_host(const std::optional<std::string>& device);

template <std::size_t N>
struct Hint {
  // NOLINTNEXTLINE(*-explicit-constructor, *-avoid-c-arrays)
  constexpr Hint(const char (&given)[N]) { std::copy_n(given, N, text); }
  char text[N] = {};  // NOLINT(*-avoid-c-arrays)
};

/// Any object, which signatures show as `hint`: `Hinted<"Callable[[T], U]">`.
template <Hint hint>
struct Hinted : nb::object {
  Hinted() = default;
  Hinted(nb::object value) : nb::object(std::move(value)) {}  // NOLINT(*-explicit-constructor)

  // NOLINTBEGIN(readability-identifier-naming): what nanobind asks of an object's class.
  using nb::object::object;
  static constexpr auto Name = nb::detail::const_name(hint.text);
  static bool check_(nb::handle /*value*/) { return true; }
  // NOLINTEND(readability-identifier-naming)
};

/// The caster of a type that has a `parse`. An error waits until the value is taken, where it may
/// be thrown.
template <class T>
class Parser {
 public:
  using Value = T;
  template <class U>
  using Cast = T;

  bool from_python(nb::handle source, std::uint32_t /*flags*/,
                   nb::detail::cleanup_list* /*cleanup*/) noexcept {
    try {
      error_ = nullptr;
      value_ = parse<T>(source);
      return value_.has_value();
    } catch (...) {
      error_ = std::current_exception();
      return true;
    }
  }

  static nb::handle from_cpp(const T& value, nb::rv_policy /*policy*/,
                             nb::detail::cleanup_list* /*cleanup*/) noexcept {
    try {
      return to_python(value).release();
    } catch (nb::python_error& error) {
      error.restore();
      return {};
    }
  }

  template <class U>
  [[nodiscard]] bool can_cast() const noexcept {
    return error_ == nullptr;
  }

  explicit operator T() {
    if (error_ != nullptr) std::rethrow_exception(error_);
    return std::move(*value_);
  }

 private:
  std::optional<T> value_;
  std::exception_ptr error_;
};

}  // namespace plait::python

// NOLINTBEGIN(readability-identifier-naming): nanobind's names.
namespace nanobind::detail {

template <>
struct type_caster<plait::Tensor> : type_caster_base<plait::Tensor> {
  static constexpr auto Name = io_name("Operand", "plait._tensors.Tensor");

  bool from_python(handle source, std::uint32_t flags, cleanup_list* cleanup) noexcept {
    if (type_caster_base::from_python(source, flags, cleanup)) return true;
    if ((flags & static_cast<std::uint32_t>(cast_flags::convert)) == 0 || cleanup == nullptr) {
      return false;
    }
    const handle made = plait::python::try_make_tensor(source);
    if (!made.is_valid()) return false;
    cleanup->append(made.ptr());
    return type_caster_base::from_python(made, flags, cleanup);
  }
};
template <>
struct type_caster<plait::Axis> : plait::python::Parser<plait::Axis> {
  static constexpr auto Name = const_name("str");
};
template <>
struct type_caster<std::vector<plait::Axis>> : list_caster<std::vector<plait::Axis>, plait::Axis> {
  static constexpr auto Name = io_name("str | Sequence[str]", "list[str]");

  bool from_python(handle source, std::uint32_t flags, cleanup_list* cleanup) noexcept {
    if (!PyUnicode_Check(source.ptr())) return list_caster::from_python(source, flags, cleanup);
    const object alone = steal(PyTuple_Pack(1, source.ptr()));
    return alone.is_valid() && list_caster::from_python(alone, flags, cleanup);
  }
};
template <>
struct type_caster<plait::AxisRef> : plait::python::Parser<plait::AxisRef> {
  static constexpr auto Name = const_name("AxisLike");
};
template <>
struct type_caster<plait::Axes> : plait::python::Parser<plait::Axes> {
  static constexpr auto Name = const_name("AxesLike");
};
template <>
struct type_caster<plait::Size> : plait::python::Parser<plait::Size> {
  static constexpr auto Name = const_name("int | Size");
};
template <>
struct type_caster<plait::Dim> : plait::python::Parser<plait::Dim> {
  static constexpr auto Name = const_name("DimLike");
};
template <>
struct type_caster<plait::Shape> : plait::python::Parser<plait::Shape> {
  static constexpr auto Name = const_name("ShapeLike");
};
template <>
struct type_caster<plait::DType> : plait::python::Parser<plait::DType> {
  static constexpr auto Name = io_name("DTypeLike", "DType");
};
template <>
struct type_caster<plait::Operand> : plait::python::Parser<plait::Operand> {
  static constexpr auto Name = const_name("Operand");
};

}  // namespace nanobind::detail
// NOLINTEND(readability-identifier-naming)
