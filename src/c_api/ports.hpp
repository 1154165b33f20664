#pragma once

#include <plait/c_api.h>
#include <plait/model.hpp>

#include <cstdint>
#include <string_view>
#include <vector>

namespace plait::c_api {

/// Ports, with the arrays that a `plait_port` points to. Those point into it, so it has no copies.
class PortList {
 public:
  /// `items` is what an error calls them, such as "inputs", and is a constant.
  PortList(std::vector<Port> ports, std::string_view items);
  PortList(const PortList&) = delete;
  PortList& operator=(const PortList&) = delete;

  [[nodiscard]] const std::vector<Port>& ports() const { return ports_; }
  /// Throws `InvalidArgument` if there is no such port.
  [[nodiscard]] plait_port at(std::int64_t index) const;

 private:
  std::vector<Port> ports_;
  std::string_view items_;
  std::vector<std::vector<std::int64_t>> shapes_;
  std::vector<std::vector<const char*>> shape_texts_;
};

}  // namespace plait::c_api
