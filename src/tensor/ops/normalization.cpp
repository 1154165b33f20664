// Ops that weigh each element against the others along some axes.

#include "ops/layers/normalization.hpp"

#include <plait/ops/networks.hpp>

#include <algorithm>

#include "ops/layers/loss.hpp"
#include "tensor/ops/site.hpp"

namespace plait {
namespace {

using namespace tensor;

Tensor along(const Site& site, const Tensor& x, const Axes& axes,
             const std::function<Value(const Value&, const AxisList&)>& build) {
  site.require_float({"the operand", x});
  AxisList positions = site.positions(x, axes);
  std::ranges::sort(positions);
  return make_tensor({x}, x.axes(), site.where,
                     [&](const Values& v) { return build(v[0], positions); });
}

}  // namespace

Tensor softmax(const Tensor& x, const Axes& axes, Where where) {
  return along({"softmax", where}, x, axes, ops::softmax);
}

Tensor log_softmax(const Tensor& x, const Axes& axes, Where where) {
  return along({"log_softmax", where}, x, axes, ops::log_softmax);
}

Tensor layer_norm(const Tensor& x, const Axes& axes, double epsilon, Where where) {
  return along({"layer_norm", where}, x, axes, [&](const Value& v, const AxisList& positions) {
    return ops::standardize(v, positions, epsilon);
  });
}

Tensor rms_norm(const Tensor& x, const Axes& axes, double epsilon, Where where) {
  return along({"rms_norm", where}, x, axes, [&](const Value& v, const AxisList& positions) {
    return ops::rms_norm(v, positions, epsilon);
  });
}

Tensor sparse_cross_entropy(const Tensor& logits, const Tensor& targets, AxisRef axis,
                            Where where) {
  const Site site = {"sparse_cross_entropy", where};
  const Input scores = {"the logits", logits};
  const Input classes = {"the targets", targets};
  const bool named = site.require_one_kind({scores, classes});
  site.require_float(scores);
  site.require_integer(classes);
  const int position = site.position(logits, axis);
  const AxisList others = ir::other_axes(logits.rank(), {position});
  const Names names = pick_names(logits.axes(), others);
  if (named) site.require_axes(classes, names, scores.text());
  if (targets.rank() != std::ssize(others)) {
    site.fail("{} must have the shape of {}, less axis {}", classes.text(), scores.text(),
              position);
  }
  return make_tensor({logits, targets}, names, where, [&](Values v) {
    const AxisList own = named ? find_names(targets.axes(), names) : ir::axis_range(0, v[1].rank());
    for (std::size_t i = 0; i < own.size(); ++i) {
      v[1] = site.agree(scores, others[i], classes, own[i], v[1]);
    }
    // A bad class is found by a gather, which the user did not write.
    const ir::OriginScope scope({"sparse_cross_entropy", tensor::origin_of(where).location});
    return ops::sparse_cross_entropy(v[0], permute(v[1], own), position);
  });
}

}  // namespace plait
