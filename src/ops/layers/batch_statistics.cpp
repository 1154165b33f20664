#include "ops/layers/batch_statistics.hpp"

#include "ir/composite.hpp"
#include "ops/formula.hpp"

namespace plait::ops {
namespace {

constexpr const char* batch_statistics_kind = "batch_statistics";

}  // namespace

Values batch_statistics(const Values& operands, const AxisList& axes) {
  const auto trace = [&](const Values& given) {
    return batch_statistics_by([&](const Value& x) { return mean(x, axes); }, given, axes);
  };
  return composite(batch_statistics_kind, operands, trace, axes);
}

const Composite* as_batch_statistics(const Node& node) {
  const auto* op = node.as<Composite>();
  // A file may give the kind to any body.
  const bool fits = node.operands().size() == 4 && node.types().size() == 4;
  return op != nullptr && op->kind == batch_statistics_kind && fits ? op : nullptr;
}

Values batch_statistics_by(const std::function<Value(const Value&)>& average,
                           const Values& operands, const AxisList& axes) {
  const Value& x = operands[0];
  const Value& momentum = operands[3];
  const Value center = average(x);
  const Value deviation = x - unsqueeze(center, axes);
  const Value variance = average(deviation * deviation);
  const auto moved = [&](const Value& running, const Value& seen) {
    return running * momentum + seen * (1 - momentum);
  };
  return {center, variance, moved(operands[1], center), moved(operands[2], variance)};
}

}  // namespace plait::ops
