#pragma once

// A contraction, a convolution or a pool may fix the dtype that it computes in. Its operands are
// cast to that, and its result back, so no tensor changes its dtype.

#include <plait/dtype.hpp>
#include <plait/executable.hpp>
#include <plait/export.hpp>
#include <plait/graph.hpp>
#include <plait/tracing.hpp>

#include <functional>
#include <optional>
#include <utility>

namespace plait {

namespace detail {
PLAIT_API Tensors with_compute_type(FlatCall& call, DType dtype, Where where);
}  // namespace detail

/// `f`, a function over trees of tensors, whose ops compute in `dtype`. A float type is for those
/// on floats, and an integer type for those on integers. An op that has a type keeps it.
template <class F>
auto with_compute_type(F f, DType dtype, Where where = Where::current()) {
  return [f = std::move(f), dtype, where](const auto&... arguments) {
    detail::Call call(f, arguments...);
    return call.rebuild(detail::with_compute_type(call, dtype, where));
  };
}

namespace graph {

/// Fixes the type, or unsets it, in regions and the bodies of composites too. Its rule is named
/// "set_compute_type". Without `chosen`, a float type is for all the nodes on floats, and an
/// integer type for all those on integers.
PLAIT_API Pass set_compute_type(std::optional<DType> dtype,
                                std::function<bool(const Node&)> chosen = nullptr);

}  // namespace graph
}  // namespace plait
