#pragma once

// Arrays that share their memory with Python's.

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <plait/array.hpp>
#include <plait/error.hpp>

#include <memory>
#include <utility>
#include <vector>

namespace nb = nanobind;

namespace plait::python {

/// Keeps a contiguous Python array's memory in place. Made and destroyed with the GIL held.
class BorrowedArray {
 public:
  // No format is asked for, since NumPy has none to give for bfloat16.
  BorrowedArray(nb::handle array, DType dtype) : dtype_(dtype) {
    if (PyObject_GetBuffer(array.ptr(), &buffer_, PyBUF_C_CONTIGUOUS) != 0) {
      throw nb::python_error();
    }
  }
  BorrowedArray(const BorrowedArray&) = delete;
  BorrowedArray& operator=(const BorrowedArray&) = delete;
  ~BorrowedArray() { PyBuffer_Release(&buffer_); }

  [[nodiscard]] Array view() const {
    Array array = Array::view(dtype_, {buffer_.shape, buffer_.shape + buffer_.ndim}, buffer_.buf);
    if (std::cmp_not_equal(array.bytes(), buffer_.len)) {
      throw Error("an input's elements are not of the dtype given for them");
    }
    return array;
  }

 private:
  DType dtype_;
  Py_buffer buffer_ = {};
};

/// bf16 goes as its bits: NumPy cannot import it.
inline nb::dlpack::dtype numpy_dtype(DType dtype) {
  using Code = nb::dlpack::dtype_code;
  Code code = Code::UInt;
  if (dtype == DType::boolean) code = Code::Bool;
  if (to_string(dtype).starts_with('i')) code = Code::Int;
  if (to_string(dtype).starts_with('f')) code = Code::Float;
  return {.code = static_cast<std::uint8_t>(code),
          .bits = static_cast<std::uint8_t>(8 * byte_size(dtype)),
          .lanes = 1};
}

/// An array of the kind that `Traits` say, which shares the memory of `array`.
template <class... Traits>
nb::ndarray<Traits...> to_ndarray(Array array, nb::dlpack::dtype dtype) {
  const nb::capsule owner(std::make_unique<Array>(array).release(), [](void* kept) noexcept {
    std::default_delete<Array>()(static_cast<Array*>(kept));
  });
  const std::vector<std::size_t> shape(array.shape().begin(), array.shape().end());
  return {array.data(), shape.size(), shape.data(), owner, nullptr, dtype};
}

inline nb::ndarray<nb::numpy> to_numpy(const Array& array) {
  return to_ndarray<nb::numpy>(array, numpy_dtype(array.dtype()));
}

/// Text that comes from a file, or quotes one, need not be valid UTF-8.
inline nb::object decode(std::string_view text) {
  // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): the size is given.
  return nb::steal(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "replace"));
}

}  // namespace plait::python
