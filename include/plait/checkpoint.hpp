#pragma once

#include <plait/export.hpp>
#include <plait/tracing.hpp>

#include <utility>

namespace plait {

namespace detail {
PLAIT_API Tensors checkpoint(FlatCall& call, Where where);
}  // namespace detail

/// `f`, with the same results and derivatives. Reverse mode keeps only the tensors that `f` takes
/// or captures, and runs it again when the backward pass gets there: less memory for more time.
template <class F>
auto checkpoint(F f, Where where = Where::current()) {
  return [f = std::move(f), where](const auto&... arguments) {
    detail::Call call(f, arguments...);
    return call.rebuild(detail::checkpoint(call, where));
  };
}

}  // namespace plait
