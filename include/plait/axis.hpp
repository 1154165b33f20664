#pragma once

#include <plait/export.hpp>

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <iosfwd>
#include <memory>
#include <optional>
#include <source_location>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

namespace plait {

/// The line of the caller, which errors name. Every parameter of this type has a default.
using Where = std::source_location;

/// The extent of an axis, or a count that follows from extents. It is a number, except under `jit`,
/// where it may depend on a dynamic axis.
class PLAIT_API Size {
 public:
  Size() = default;
  template <std::integral T>
  Size(T value) : value_(static_cast<std::int64_t>(value)) {}  // NOLINT(*-explicit-constructor)

  [[nodiscard]] bool is_dynamic() const { return formula_ != nullptr; }
  /// Throws if the size is dynamic.
  [[nodiscard]] std::int64_t value(Where where = Where::current()) const;

  struct Formula;
  explicit Size(std::shared_ptr<const Formula> formula) : formula_(std::move(formula)) {}
  [[nodiscard]] const Formula* formula() const { return formula_.get(); }

 private:
  std::int64_t value_ = 0;
  std::shared_ptr<const Formula> formula_;
};

PLAIT_API Size operator+(const Size& a, const Size& b);
PLAIT_API Size operator-(const Size& a, const Size& b);
PLAIT_API Size operator*(const Size& a, const Size& b);
/// Rounds down; a remainder has the divisor's sign.
PLAIT_API Size operator/(const Size& a, const Size& b);
PLAIT_API Size operator%(const Size& a, const Size& b);
/// Whether the two are known to be equal, whatever the dynamic axes turn out to be.
PLAIT_API bool operator==(const Size& a, const Size& b);

struct Dim;

/// The name of an axis. Axes of the same name are the same axis. One at namespace scope is a
/// constant, so any code may use it before `main`.
class PLAIT_API Axis {
 public:
  constexpr explicit Axis(std::string_view name)
      : name_(std::is_constant_evaluated() ? name : intern(name)) {}

  [[nodiscard]] constexpr std::string_view name() const { return name_; }
  /// This axis with an extent, for a `Shape`.
  Dim operator()(Size extent) const;

  bool operator==(const Axis&) const = default;

 private:
  static std::string_view intern(std::string_view name);

  std::string_view name_;
};

/// One axis of a shape: `batch(2)`, or a plain `2` for a positional one.
struct Dim {
  std::optional<Axis> axis;
  Size extent;

  Dim(Axis name, Size size) : axis(name), extent(std::move(size)) {}
  Dim(Size size) : extent(std::move(size)) {}  // NOLINT(*-explicit-constructor)
  template <std::integral T>
  Dim(T size) : extent(size) {}  // NOLINT(*-explicit-constructor)

  bool operator==(const Dim&) const = default;
};

inline Dim Axis::operator()(Size extent) const { return {*this, std::move(extent)}; }

/// `{batch(2), pixel(3)}` or `{2, 3}`: all named, or all positional. `{}` is a scalar's.
class PLAIT_API Shape {
 public:
  Shape() = default;
  /// Throws for a mix of the two kinds, a repeated name or a negative extent.
  Shape(std::vector<Dim> dims, Where where = Where::current());  // NOLINT(*-explicit-constructor)
  Shape(std::initializer_list<Dim> dims, Where where = Where::current())
      : Shape(std::vector<Dim>(dims), where) {}

  [[nodiscard]] std::size_t size() const { return dims_.size(); }
  [[nodiscard]] const Dim& operator[](std::size_t position) const { return dims_.at(position); }
  [[nodiscard]] auto begin() const { return dims_.begin(); }
  [[nodiscard]] auto end() const { return dims_.end(); }

  bool operator==(const Shape&) const = default;

 private:
  std::vector<Dim> dims_;
};

/// One axis of a tensor, by name or by position. Negative positions count from the end.
struct AxisRef {
  std::optional<Axis> axis;
  int position = 0;

  AxisRef(Axis name) : axis(name) {}       // NOLINT(*-explicit-constructor)
  AxisRef(int index) : position(index) {}  // NOLINT(*-explicit-constructor)

  bool operator==(const AxisRef&) const = default;
};

/// Some axes of a tensor: `{batch, pixel}`, `{0, -1}`, or a single one without the braces.
class Axes {
 public:
  Axes() = default;
  Axes(std::initializer_list<AxisRef> axes) : axes_(axes) {}
  template <std::convertible_to<AxisRef> T>
    requires(!std::is_floating_point_v<T>)
  Axes(T axis) : axes_{AxisRef(axis)} {}  // NOLINT(*-explicit-constructor)
  template <std::convertible_to<AxisRef> T>
  Axes(const std::vector<T>& axes)  // NOLINT(*-explicit-constructor)
      : axes_(axes.begin(), axes.end()) {}

  [[nodiscard]] std::size_t size() const { return axes_.size(); }
  [[nodiscard]] const AxisRef& operator[](std::size_t position) const { return axes_.at(position); }
  [[nodiscard]] auto begin() const { return axes_.begin(); }
  [[nodiscard]] auto end() const { return axes_.end(); }

  bool operator==(const Axes&) const = default;

 private:
  std::vector<AxisRef> axes_;
};

/// "6", or "3*batch".
PLAIT_API std::string to_string(const Size& size);
/// "[batch: 2, pixel: 3]", or "[2, 3]".
PLAIT_API std::string to_string(const Shape& shape);
PLAIT_API std::ostream& operator<<(std::ostream& out, const Size& size);
PLAIT_API std::ostream& operator<<(std::ostream& out, const Shape& shape);

}  // namespace plait
