#pragma once

#include <plait/array.hpp>
#include <plait/axis.hpp>
#include <plait/dtype.hpp>
#include <plait/executable.hpp>
#include <plait/export.hpp>

#include <cstdint>
#include <iosfwd>
#include <memory>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

namespace plait {

/// An immutable array with named or positional axes. Ops only record what to do; a read compiles
/// and runs what it needs. Cheap to copy, and safe to share between threads.
class PLAIT_API Tensor {
 public:
  /// No tensor. It can be assigned to, and any other use throws.
  Tensor() = default;

  /// A copy of `values`, which are in row-major order.
  template <class T>
  static Tensor from(const std::vector<T>& values, const Shape& shape,
                     Where where = Where::current()) {
    return adopt(Array::from(values, {std::ssize(values)}), shape, where);
  }
  /// A copy of `array`: positional, or with a name for each axis.
  static Tensor from(const Array& array, const std::vector<Axis>& axes = {},
                     Where where = Where::current());

  [[nodiscard]] DType dtype() const;
  [[nodiscard]] int rank() const;
  [[nodiscard]] Shape shape() const;
  /// The names of the axes, in order; none for a positional tensor.
  [[nodiscard]] const std::vector<Axis>& axes() const;
  [[nodiscard]] bool has(Axis axis) const;
  [[nodiscard]] Size extent(AxisRef axis, Where where = Where::current()) const;

  // Reads. Each gives a copy, in row-major order; `T` must be the tensor's own element type.

  [[nodiscard]] Array to_array(Where where = Where::current()) const;
  template <class T>
  [[nodiscard]] std::vector<T> to_vector(Where where = Where::current()) const {
    const Array array = read(dtype_of<T>(), false, where);
    const T* first = static_cast<const T*>(array.data());
    return std::vector<T>(first, first + array.size());
  }
  /// The only element.
  template <class T>
  [[nodiscard]] T item(Where where = Where::current()) const {
    return *static_cast<const T*>(read(dtype_of<T>(), true, where).data());
  }

  struct State;
  explicit Tensor(std::shared_ptr<const State> state) : state_(std::move(state)) {}
  [[nodiscard]] const std::shared_ptr<const State>& state() const { return state_; }

 private:
  static Tensor adopt(Array elements, const Shape& shape, Where where);
  [[nodiscard]] Array read(DType dtype, bool single, Where where) const;

  std::shared_ptr<const State> state_;
};

/// What an elementwise op takes: a tensor, or a number or a `Size`, which gets the dtype of the
/// tensor beside it. It notes the caller's line, which an operator has no other way to learn.
class PLAIT_API Operand {
 public:
  // NOLINTBEGIN(*-explicit-constructor)
  Operand(Tensor tensor, Where where = Where::current())
      : tensor_(std::move(tensor)), where_(where) {}
  Operand(Size size, Where where = Where::current())
      : kind_(Kind::integer), own_dtype_(DType::i64), integer_(std::move(size)), where_(where) {}
  template <class T>
    requires std::is_arithmetic_v<T>
  Operand(T number, Where where = Where::current()) : own_dtype_(dtype_of<T>()), where_(where) {
    if constexpr (std::is_integral_v<T>) {
      kind_ = Kind::integer;
      integer_ = number;
    } else {
      kind_ = Kind::real;
      real_ = number;
    }
  }
  // NOLINTEND(*-explicit-constructor)

  [[nodiscard]] bool is_tensor() const { return kind_ == Kind::tensor; }
  /// The tensor's dtype, that of the number's C++ type, or i64 for a `Size`.
  [[nodiscard]] DType dtype() const;
  /// The tensor as it is, or the number as a scalar of `dtype`. Throws if the number does not fit.
  [[nodiscard]] Tensor to_tensor(DType dtype) const;
  [[nodiscard]] Tensor to_tensor() const { return to_tensor(dtype()); }
  [[nodiscard]] Where where() const { return where_; }

 private:
  enum class Kind : std::uint8_t { tensor, integer, real };

  Kind kind_ = Kind::tensor;
  DType own_dtype_ = DType::f32;
  Tensor tensor_;
  Size integer_;
  double real_ = 0;
  Where where_;
};

/// Gives names to the axes of a positional tensor, in order.
PLAIT_API Tensor named(const Tensor& x, const std::vector<Axis>& axes,
                       Where where = Where::current());
/// Drops the names. `order` lists all the axes of `x`, as the result is to have them.
PLAIT_API Tensor positional(const Tensor& x, const Axes& order, Where where = Where::current());

/// Computes the tensors in one program, so that they share their work and later reads are free.
PLAIT_API void evaluate(const std::vector<Tensor>& tensors, Where where = Where::current());

/// Whether `x` is known to be zero from its graph alone.
PLAIT_API bool is_structural_zero(const Tensor& x);
/// The arithmetic operations in the history of `x`, a multiply-add being two.
PLAIT_API Size operation_count(const Tensor& x);

/// The dtype, the shape and the elements, less the middle of a large tensor. This is a read, but
/// for a traced tensor, which has no elements to show.
PLAIT_API std::string to_string(const Tensor& x);
PLAIT_API std::ostream& operator<<(std::ostream& out, const Tensor& x);

/// How all tensors of the process are computed from now on.
PLAIT_API void set_tensor_options(const CompileOptions& options);
PLAIT_API CompileOptions tensor_options();
/// The number of programs that reads and `jit` have compiled in this process.
PLAIT_API std::int64_t compilation_count();

}  // namespace plait
