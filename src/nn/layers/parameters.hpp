#pragma once

// What layers share: making their parameters, and checking an input against them.

#include <plait/nn.hpp>

#include "tensor/ops/site.hpp"

namespace plait::nn {

using tensor::Site;

/// Uniform between `-bound` and `bound`, from the key that `key` derives for `number`.
Tensor centered_uniform(const Site& site, const Tensor& key, int number, const Shape& shape,
                        double bound);

/// The shape of a layer's weights. Its extents must be fixed, and its axes named or not, all alike.
/// An axis that has the name of the last is primed.
Shape weight_shape(const Site& site, std::vector<Dim> dims);

/// The name of `dim`, or `position` if it has none.
AxisRef axis_or(const Dim& dim, int position);

/// Throws unless `x` goes with `weight`: of its kind and dtype, and with `extent` on `axis`.
void require_input(const Site& site, const Tensor& x, const AxisRef& axis, const Tensor& weight,
                   const Size& extent);

/// Throws if `x` has the axis `output`, which is to take the place of `input`.
void require_free_output(const Site& site, const Tensor& x, const AxisRef& input,
                         const AxisRef& output);

/// `values`, one for each channel, ready to meet `x`, which has its channels by name or on axis 1.
Tensor per_channel(const Tensor& values, const Tensor& x, Where where);

}  // namespace plait::nn
