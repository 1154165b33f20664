#include <plait/graph.hpp>

#include "tensor/make.hpp"

namespace plait::graph {

Size Window::output_extent(int axis) const {
  const auto at = [&](const std::vector<Size>& sizes) {
    if (sizes.size() != input.size()) {
      fail("a window over {} axes has a list of {} sizes", input.size(), sizes.size());
    }
    return tensor::expr_of(sizes[axis]);
  };
  if (axis < 0 || axis >= spatial_axes()) {
    fail("a window over {} axes has no axis {}", spatial_axes(), axis);
  }
  const ir::WindowAxis along = {at(kernel), at(stride), at(padding), at(padding_after),
                                at(dilation)};
  if (prove_less(along.stride, 1)) fail("a stride cannot be {}", to_string(along.stride));
  return tensor::to_size(along.output_extent(at(input)));
}

Size Window::output_volume() const {
  Size volume = 1;
  for (int axis = 0; axis < spatial_axes(); ++axis) volume = volume * output_extent(axis);
  return volume;
}

Size Window::kernel_volume() const {
  Size volume = 1;
  for (const Size& extent : kernel) volume = volume * extent;
  return volume;
}

}  // namespace plait::graph
