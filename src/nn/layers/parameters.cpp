#include "nn/layers/parameters.hpp"

#include <algorithm>

namespace plait::nn {

Tensor centered_uniform(const Site& site, const Tensor& key, int number, const Shape& shape,
                        double bound) {
  const Tensor unit = uniform(derive_key(key, {number, site.where}), shape, DType::f32, site.where);
  return unit * (2 * bound) - bound;
}

Shape weight_shape(const Site& site, std::vector<Dim> dims) {
  const std::optional<Axis> last = dims.back().axis;
  tensor::Names names;
  for (const Dim& dim : dims) {
    if (dim.axis.has_value() != last.has_value()) {
      site.fail("its axes must be all named or all positional");
    }
    if (dim.extent.is_dynamic() || dim.extent.value() < 1) {
      site.fail("an extent must be a number above 0, not {}", to_string(dim.extent));
    }
    if (dim.axis) names.push_back(*dim.axis);
  }
  if (last && dims.size() > 1 && dims.end()[-2].axis == last) {
    names.end()[-2] = tensor::fresh_axis(last->name(), names);
    dims.end()[-2].axis = names.end()[-2];
  }
  const auto is_repeated = [&](Axis axis) { return std::ranges::count(names, axis) > 1; };
  if (std::ranges::any_of(names, is_repeated)) {
    site.fail("the axes {} of its weight repeat a name", tensor::names_text(names));
  }
  return dims;
}

AxisRef axis_or(const Dim& dim, int position) {
  return dim.axis ? AxisRef(*dim.axis) : AxisRef(position);
}

void require_input(const Site& site, const Tensor& x, const AxisRef& axis, const Tensor& weight,
                   const Size& extent) {
  const tensor::Input input = {"the input", x};
  const tensor::Input weights = {"the weight", weight};
  site.require_one_kind({input, weights});
  site.require_one_dtype(input, weights);
  const int position = site.position(x, axis);
  if (!prove_different(input.extent(position), tensor::to_expr(extent))) return;
  site.mismatch("{} is {} in {} but must be {} for {}", tensor::axis_text(x, position),
                to_string(input.extent(position)), input.text(), to_string(extent), weights.text());
}

void require_free_output(const Site& site, const Tensor& x, const AxisRef& input,
                         const AxisRef& output) {
  if (output.axis && output != input) site.require_new({"the input", x}, *output.axis);
}

Tensor per_channel(const Tensor& values, const Tensor& x, Where where) {
  if (!x.axes().empty()) return values;
  return broadcast(values, std::vector<Dim>(x.rank() - 2, 1), where);
}

}  // namespace plait::nn
