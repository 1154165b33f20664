#pragma once

#include <plait/export.hpp>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace plait {

enum class Device : std::uint8_t {
  cpu,
  /// The slow interpreter that defines what programs mean.
  reference,
  opencl,
  cuda,
};

/// "cpu", "reference", "opencl" or "cuda".
PLAIT_API std::string_view to_string(Device device);

struct DeviceInfo {
  std::string name;
  std::int64_t memory_bytes = 0;
  bool has_f64 = true;
};

/// The devices of one kind, in the order of their indices. If there is none, it throws an `Error`
/// that says why.
PLAIT_API std::vector<DeviceInfo> devices(Device kind);

/// Whether the libraries that a kind of device needs are installed. Unlike `devices` it starts no
/// driver, so a child of `fork` can still use the device.
PLAIT_API bool is_installed(Device kind);

/// Where a part of a function runs.
struct Place {
  /// Unset, it is the device of the `CompileOptions`, and `device_index` is theirs too.
  std::optional<Device> device = std::nullopt;
  int device_index = 0;
  /// One of the processes that `mpirun` has started. Unset, each runs the part for itself.
  std::optional<int> rank = std::nullopt;

  auto operator<=>(const Place&) const = default;
};

}  // namespace plait
