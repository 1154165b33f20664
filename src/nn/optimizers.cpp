#include <plait/ops.hpp>
#include <plait/optimizers.hpp>

#include <algorithm>
#include <cstring>

#include "ir/build.hpp"
#include "nn/update_rule.hpp"
#include "tensor/lazy/history.hpp"

namespace plait::detail {
namespace {

using tensor::fail_at;
using tensor::make_tensor;
using tensor::make_tensors;
using tensor::Values;

/// Of `TrainState::skipped`. It has a name so that `vmap` can take a state.
constexpr Axis parameter_axis{"parameter index"};

bool has_effect(const Tensor& gradient) {
  return is_float(gradient.dtype()) && !is_structural_zero(gradient);
}

/// Stored, so that a lazy program's first step is the same as its later ones.
Tensor stored_zeros(const Tensor& like, Where where) {
  std::vector<std::int64_t> shape;
  for (const Dim& dim : like.shape()) shape.push_back(dim.extent.value());
  Array zeros = Array::allocate(widened(like.dtype()), shape);
  std::memset(zeros.data(), 0, zeros.bytes());
  return Tensor::from(zeros, like.axes(), where);
}

/// The position in `x` of each axis of `parameter`, whose shape and dtype it must share.
ir::AxisList line_up(const Tensor& x, std::string_view role, const std::string& name,
                     const Tensor& parameter, Where where) {
  ir::AxisList order = ir::axis_range(0, x.rank());
  const bool has_same_axes = std::ranges::is_permutation(x.axes(), parameter.axes());
  for (std::size_t i = 0; has_same_axes && i < x.axes().size(); ++i) {
    order[i] = std::ranges::find(x.axes(), parameter.axes()[i]) - x.axes().begin();
  }
  if (!has_same_axes || widened(x.dtype()) != widened(parameter.dtype()) ||
      ir::pick(tensor::type_of(x).shape, order) != tensor::type_of(parameter).shape) {
    fail_at(where, "update: \"{}\" is {}, but its {} is {}", name, tensor::type_text(parameter),
            role, tensor::type_text(x));
  }
  return order;
}

/// `state` is the parameter and then its moments, and so is the result. Those of `scalars` that are
/// vectors have its own at `index`.
std::vector<Tensor> update_one(const nn::Optimizer& optimizer, const std::string& name,
                               std::size_t index, const std::vector<Tensor>& state,
                               const Tensor& gradient, const std::vector<Tensor>& scalars,
                               Where where) {
  const std::vector<Tensor> elementwise = ir::joined(state, {gradient});
  std::vector<ir::AxisList> orders;
  for (const Tensor& x : elementwise) {
    const std::string_view role = orders.size() < state.size() ? "moment" : "gradient";
    orders.push_back(line_up(x, role, name, state.front(), where));
  }
  const auto build = [&](const Values& operands) {
    Values arranged;
    for (const ir::AxisList& order : orders) {
      arranged.push_back(permute(operands[arranged.size()], order));
    }
    Values own = ir::rest_of(operands, orders.size());
    for (ir::Value& x : own) {
      // A cast of the whole vector serves all parameters, where each slice's would be a kernel.
      x = cast(x, widened(operands[0].dtype()));
      if (x.rank() > 0) x = ir::reshape(ir::slice(x, 0, static_cast<std::int64_t>(index), 1), {});
    }
    return nn::apply_update(optimizer, own, Values(arranged.begin(), arranged.end() - 1),
                            arranged.back());
  };
  return make_tensors(ir::joined(elementwise, scalars),
                      std::vector(state.size(), state.front().axes()), where, build);
}

/// The scalars of the next update, for parameters that have had `counts` so far.
std::vector<Tensor> next_scalars(const nn::Optimizer& optimizer, const Tensor& counts,
                                 const Operand& given_rate) {
  const Tensor rate = given_rate.to_tensor(DType::f64);
  if (rate.rank() != 0 || !is_float(rate.dtype())) {
    fail_at(given_rate.where(), "update: the rate is {}, not a float scalar",
            tensor::type_text(rate));
  }
  return make_tensors({counts, rate}, std::vector<tensor::Names>(nn::update_scalar_count),
                      given_rate.where(),
                      [&](const Values& x) { return nn::update_scalars(optimizer, x[0], x[1]); });
}

/// The steps that each parameter has sat out, as one update adds to them.
class Skips {
 public:
  Skips(std::optional<Tensor> before, std::size_t parameters)
      : counts_(std::move(before)), certain_(parameters, 0) {}

  void add(std::size_t index) { certain_[index] = 1; }
  void add_if(const Tensor& condition, std::size_t index) {
    if (!counts_) return;
    const Tensor is_own = iota(parameter_axis(certain_.size())) == static_cast<std::int64_t>(index);
    *counts_ = *counts_ + cast(is_own & condition, DType::i64);
  }

  /// Empty if the optimizer keeps no counts.
  [[nodiscard]] std::vector<Tensor> after() const {
    if (!counts_) return {};
    if (std::ranges::count(certain_, 1) == 0) return {*counts_};
    return {*counts_ + cast(Tensor::from(certain_, {parameter_axis(certain_.size())}), DType::i64)};
  }

 private:
  std::optional<Tensor> counts_;
  std::vector<std::uint8_t> certain_;
};

}  // namespace

std::vector<std::vector<Tensor>> zero_moments(const nn::Optimizer& optimizer,
                                              const std::vector<Tensor>& parameters, Where where) {
  std::vector<std::vector<Tensor>> moments(nn::count_moments(optimizer));
  for (std::vector<Tensor>& moment : moments) {
    for (const Tensor& parameter : parameters) moment.push_back(stored_zeros(parameter, where));
  }
  return moments;
}

std::optional<Tensor> none_skipped(const nn::Optimizer& optimizer, std::size_t parameters) {
  if (!nn::corrects_bias(optimizer)) return std::nullopt;
  return Tensor::from(std::vector<std::int64_t>(parameters, 0), {parameter_axis(parameters)});
}

bool any_vanishes(const std::vector<Tensor>& gradients) {
  return std::ranges::any_of(gradients, [](const Tensor& gradient) {
    return tensor::ask_vanishing(gradient) != transform::Vanishing();
  });
}

std::vector<Tensor> update(const nn::Optimizer& optimizer, const NamedTensors& state,
                           const std::vector<Tensor>& gradients, const Operand& rate) {
  const std::size_t count = gradients.size();
  const std::size_t copies = 1 + nn::count_moments(optimizer);
  const bool has_skips = nn::corrects_bias(optimizer) && state.back().first == "skipped";
  const std::optional<Tensor> skipped =
      has_skips ? std::optional(state.back().second) : std::nullopt;
  const ir::Type counts_type = {DType::i64, {std::ssize(gradients)}};
  if (state.size() != copies * count + (skipped ? 2 : 1) ||
      (skipped && tensor::type_of(*skipped) != counts_type)) {
    fail_at(rate.where(), "update: the state was not made for this optimizer and these parameters");
  }
  const Tensor& steps = state[copies * count].second;
  // The user may have set the steps back, to start a schedule again.
  const Tensor counts = skipped ? maximum(cast(steps, DType::i64) - *skipped, 0) : steps;
  const std::vector<Tensor> scalars = next_scalars(optimizer, counts, rate);

  std::vector<Tensor> updated(copies * count);
  Skips skips(skipped, count);
  for (std::size_t i = 0; i < count; ++i) {
    std::vector<Tensor> own;
    own.reserve(copies);
    for (std::size_t copy = 0; copy < copies; ++copy) own.push_back(state[copy * count + i].second);
    const transform::Vanishing vanishing = tensor::ask_vanishing(gradients[i]);
    if (!is_float(own.front().dtype()) || vanishing.is_zero) {
      skips.add(i);
    } else {
      std::vector<Tensor> next =
          update_one(optimizer, state[i].first, i, own, gradients[i], scalars, rate.where());
      if (vanishing.is_missing) {
        // It may have got a value on its way: from another rank, say.
        const Tensor is_idle = min(gradients[i] == 0);
        for (std::size_t copy = 0; copy < copies; ++copy)
          next[copy] = select(is_idle, own[copy], next[copy]);
        skips.add_if(is_idle, i);
      }
      own = std::move(next);
    }
    for (std::size_t copy = 0; copy < copies; ++copy) updated[copy * count + i] = own[copy];
  }
  updated.push_back(steps + 1);
  return ir::joined(updated, skips.after());
}

Tensor global_norm(const std::vector<Tensor>& tensors, Where where) {
  std::vector<Tensor> terms;
  std::ranges::copy_if(tensors, std::back_inserter(terms), has_effect);
  const bool is_double = std::ranges::count(tensors, DType::f64, &Tensor::dtype) > 0;
  const DType dtype = is_double ? DType::f64 : DType::f32;
  return make_tensor(terms, {}, where,
                     [&](const Values& operands) { return nn::norm_of_all(operands, dtype); });
}

std::vector<Tensor> clip_norm(std::vector<Tensor> tensors, double largest, Where where) {
  if (!(largest >= 0)) {
    fail_at(where, "clip_norm: the largest norm is {}, but must be 0 or more", largest);
  }
  const Tensor factor = make_tensor({global_norm(tensors, where)}, {}, where, [&](const Values& x) {
    return nn::clip_factor(x[0], largest);
  });
  for (Tensor& gradient : tensors) {
    if (!has_effect(gradient)) continue;
    gradient = make_tensor({gradient, factor}, gradient.axes(), where, [](const Values& x) {
      const DType dtype = widened(x[0].dtype());
      return cast(cast(x[0], dtype) * cast(x[1], dtype), x[0].dtype());
    });
  }
  return tensors;
}

}  // namespace plait::detail
