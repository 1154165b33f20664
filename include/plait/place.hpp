#pragma once

// Programs that span devices and ranks. Plait splits a function between the places of its ops, and
// sends each value once to each place that needs it. A derivative runs where its op does.
//
// An op that has a device or a rank keeps it, so the innermost or the first to say one decides.

#include <plait/device.hpp>
#include <plait/export.hpp>
#include <plait/model.hpp>
#include <plait/tracing.hpp>

#include <string>
#include <utility>

namespace plait {

/// `f`, a function over trees of tensors, with all its ops at `place`. With a rank, and outside a
/// transform, a call runs at once.
template <class F>
auto on(Place place, F f, Where where = Where::current()) {
  return [place, f = std::move(f), where](const auto&... arguments) {
    detail::Call call(f, arguments...);
    return call.rebuild(detail::call_at(call, place, where));
  };
}

/// `model`, with some ops at `place`: those in whose labels the regular expression (ECMAScript)
/// `labels` is found. Throws if there is none.
PLAIT_API Model placed(const Model& model, const std::string& labels, Place place);

}  // namespace plait
