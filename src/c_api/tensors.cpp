#include "c_api/tensors.hpp"

#include <algorithm>
#include <memory>

#include "base/error.hpp"
#include "base/limits.hpp"
#include "c_api/arguments.hpp"

namespace plait::c_api {
namespace {

// C's dtypes are in the order of `DType`, but start at 1, so that one that was not set is noticed.
static_assert(PLAIT_F64 - PLAIT_BOOL == static_cast<int>(DType::f64));

std::optional<DType> find_dtype(plait_dtype dtype) {
  if (dtype < PLAIT_BOOL || dtype > PLAIT_F64) return std::nullopt;
  return static_cast<DType>(dtype - PLAIT_BOOL);
}

Array checked_view(const plait_tensor& tensor) {
  // First, since the pointers of a struct that was never zeroed may be anything.
  if (std::ranges::any_of(tensor.reserved, [](std::uint64_t word) { return word != 0; })) {
    fail("reserved is not zeros: the struct was not zeroed, or is for a later release of Plait");
  }
  const std::optional<DType> dtype = find_dtype(tensor.dtype);
  if (!dtype) fail("dtype is {}, but must be one of PLAIT_BOOL to PLAIT_F64", tensor.dtype);
  if (tensor.rank > most_axes) fail("rank is {}, but the limit is {}", tensor.rank, most_axes);
  const std::span shape = checked_span(tensor.shape, "shape", tensor.rank, "rank");
  Array view = Array::view(*dtype, {shape.begin(), shape.end()}, tensor.data);
  if (tensor.data != nullptr) return view;
  if (view.size() > 0) fail("data is null, but the number of elements is {}", view.size());
  return Array::allocate(*dtype, view.shape());
}

}  // namespace

plait_dtype dtype_for_c(DType dtype) { return PLAIT_BOOL + static_cast<plait_dtype>(dtype); }

Array view_of(const plait_tensor& tensor, std::string_view name, std::optional<std::size_t> index) {
  try {
    return checked_view(tensor);
  } catch (const Error& error) {
    refuse("{}{}: {}", name, index ? fmt::format("[{}]", *index) : "", error.what());
  }
}

NamedArrays named_views_of(const plait_tensor* tensors, std::string_view name, std::int64_t count,
                           std::string_view count_name) {
  NamedArrays views;
  for (const plait_tensor& tensor : checked_span(tensors, name, count, count_name)) {
    Array view = view_of(tensor, name, views.size());
    if (tensor.name == nullptr) refuse("{}[{}] has no name, but needs one", name, views.size());
    views.emplace_back(tensor.name, std::move(view));
  }
  return views;
}

}  // namespace plait::c_api

using namespace plait::c_api;

PLAIT_API int64_t plait_dtype_bytes(plait_dtype dtype) {
  const std::optional<plait::DType> found = find_dtype(dtype);
  return found ? static_cast<int64_t>(byte_size(*found)) : 0;
}

PLAIT_API int64_t plait_outputs_count(const plait_outputs* outputs) {
  int64_t count = -1;
  guarded([&] { count = std::ssize(non_null(outputs, "outputs")->arrays); });
  return count;
}

PLAIT_API plait_tensor plait_outputs_get(const plait_outputs* outputs, int64_t index) {
  plait_tensor tensor = {};
  guarded([&] {
    const plait::NamedArrays& arrays = non_null(outputs, "outputs")->arrays;
    const auto& [name, array] = arrays[checked_index(index, arrays.size(), "outputs")];
    tensor = {.dtype = dtype_for_c(array.dtype()),
              .rank = static_cast<int32_t>(array.shape().size()),
              .shape = array.shape().data(),
              .data = array.data(),
              .name = name.c_str()};
  });
  return tensor;
}

PLAIT_API void plait_outputs_free(plait_outputs* outputs) {
  std::default_delete<plait_outputs>()(outputs);
}
