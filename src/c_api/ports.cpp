#include "c_api/ports.hpp"

#include <utility>

#include "c_api/arguments.hpp"
#include "c_api/tensors.hpp"

namespace plait::c_api {

PortList::PortList(std::vector<Port> ports, std::string_view items)
    : ports_(std::move(ports)), items_(items), shapes_(ports_.size()), shape_texts_(ports_.size()) {
  for (std::size_t i = 0; i < ports_.size(); ++i) {
    for (const Extent& extent : ports_[i].shape) {
      shapes_[i].push_back(extent.size.value_or(-1));
      shape_texts_[i].push_back(extent.text.c_str());
    }
  }
}

plait_port PortList::at(std::int64_t index) const {
  const std::size_t i = checked_index(index, ports_.size(), items_);
  return {.name = ports_[i].name.c_str(),
          .dtype = dtype_for_c(ports_[i].dtype),
          .rank = static_cast<std::int32_t>(shapes_[i].size()),
          .shape = shapes_[i].data(),
          .shape_texts = shape_texts_[i].data()};
}

}  // namespace plait::c_api
