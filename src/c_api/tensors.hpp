#pragma once

// Between C's tensors and arrays.

#include <plait/array.hpp>
#include <plait/c_api.h>

#include <cstdint>
#include <optional>
#include <string_view>

/// It owns the names and the shapes too, so it does not depend on its session.
struct plait_outputs {
  plait::NamedArrays arrays;
};

namespace plait::c_api {

plait_dtype dtype_for_c(DType dtype);

/// A view of the caller's memory. An error calls the tensor `name`, or `name[index]`.
Array view_of(const plait_tensor& tensor, std::string_view name,
              std::optional<std::size_t> index = std::nullopt);

/// The same for the array `name`, in which each tensor must have a name.
NamedArrays named_views_of(const plait_tensor* tensors, std::string_view name, std::int64_t count,
                           std::string_view count_name);

}  // namespace plait::c_api
