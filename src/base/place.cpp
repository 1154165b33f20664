#include "base/place.hpp"

#include <fmt/format.h>

#include <array>

namespace plait {

std::string_view to_string(Device device) {
  constexpr auto names = std::to_array<std::string_view>({"cpu", "reference", "opencl", "cuda"});
  return names.at(static_cast<std::size_t>(device));
}

Place within(Place inner, const Place& outer) {
  if (!inner.device) inner = {outer.device, outer.device_index, inner.rank};
  if (!inner.rank) inner.rank = outer.rank;
  return inner;
}

std::string to_string(const Place& place) {
  std::string text(place.device ? to_string(*place.device) : "");
  if (place.device && is_gpu(*place.device)) text += fmt::format(":{}", place.device_index);
  if (place.rank) text += fmt::format("{}rank {}", text.empty() ? "" : " of ", *place.rank);
  return text;
}

}  // namespace plait
