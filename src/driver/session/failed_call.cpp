#include "driver/session/failed_call.hpp"

#include "base/error.hpp"
#include "ir/arguments.hpp"
#include "ir/build.hpp"

namespace plait::driver {

FailedCall::FailedCall(const onnx::Specialized& import, std::vector<RunnerPtr> observers,
                       const NamedArrays& arguments)
    : parameters_(import.parameters),
      guards_(import.guards),
      observers_(std::move(observers)),
      unmet_(import.unmet) {
  if (import.function || unmet_ || observers_.size() > observations().size()) return;
  // Nothing can be tried again to tell whether the fault holds for other shapes too.
  fault_ = import.fault;
  guards_ = {.values = guards_.values, .observations = guards_.observations};
  parameters_.clear();
  for (const auto& [name, array] : arguments) {
    const ir::Shape shape(array.shape().begin(), array.shape().end());
    parameters_.push_back(ir::parameter(name, {array.dtype(), shape}));
  }
}

bool FailedCall::replay(const NamedArrays& arguments, const Observe& observe) const {
  if (!guards_.hold_for(parameters_, arguments)) return false;
  for (std::size_t i = 0; i < observers_.size(); ++i) {
    const std::int64_t value = observe(*observers_[i]);
    if (i == observations().size() || value != observations()[i]) return false;
  }
  if (!fault_.empty()) throw Error(fault_);
  if (!unmet_) return true;
  const sym::Values extents = ir::bind_arguments(parameters_, onnx::arrays_of(arguments));
  if (!unmet_->holds(extents)) throw Error(unmet_->failure(extents));
  return false;
}

}  // namespace plait::driver
