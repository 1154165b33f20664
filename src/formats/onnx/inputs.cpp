#include "formats/onnx/inputs.hpp"

#include <algorithm>
#include <unordered_set>

#include "base/error.hpp"
#include "base/text.hpp"
#include "formats/onnx/tensor.hpp"
#include "formats/onnx/tracker.hpp"
#include "ir/arguments.hpp"
#include "ir/build.hpp"

namespace plait::onnx {
namespace {

/// What schedules are costed for: axis 0 is most often a batch, and any other a length.
constexpr std::int64_t likely_batch = 1;
constexpr std::int64_t likely_length = 128;

/// Settings have few values, which come again. Data would be compiled for at every call.
bool can_be_setting(const ir::Type& type) {
  const std::optional<std::int64_t> size = type.elements().constant();
  return !is_float(type.dtype) && (size ? *size <= Tracker::capacity : type.rank() == 1);
}

}  // namespace

bool is_named(const Dimension& dimension) {
  // Some converters write "?" or "-1" for every extent that they do not know.
  return !dimension.name.empty() && dimension.name != "?" && dimension.name != "-1";
}

std::string dimension_name(const Dimension& dimension, std::string_view tensor, std::size_t axis) {
  return is_named(dimension) ? std::string(dimension.name) : fmt::format("{}_{}", tensor, axis);
}

const Array* Inputs::next_argument() const {
  return arguments_ != nullptr ? &arguments_->at(parameters_.size()).second : nullptr;
}

ir::Expr Inputs::extent_of(const Dimension& dimension, std::string_view input, std::size_t axis) {
  if (dimension.value >= 0) return dimension.value;
  if (const auto found = extents_.find(dimension.name); found != extents_.end()) {
    return found->second;
  }
  const std::string name = dimension_name(dimension, input, axis);
  const Array* argument = next_argument();
  ir::Expr extent;
  if (argument != nullptr && pins_.extents.contains(name) && axis < argument->shape().size()) {
    extent = argument->shape()[axis];
  } else {
    const std::int64_t likely = axis == 0 ? likely_batch : likely_length;
    extent = *symbols_.insert(ir::Symbol::extent(name, likely)).first;
  }
  if (is_named(dimension)) extents_.emplace(dimension.name, extent);
  return extent;
}

ir::Value Inputs::add(const ValueInfoProto& input) {
  if (!input.is_tensor) fail("only tensors are supported, not sequences, maps or optionals");
  ir::Type type{to_dtype(input.data_type)};
  const std::string name(input.name);
  const Array* argument = next_argument();
  if (!input.shape && argument == nullptr) throw Restart("its rank is not given");
  for (const Dimension& dimension :
       input.shape ? *input.shape : std::vector<Dimension>(argument->shape().size())) {
    type.shape.push_back(extent_of(dimension, name, type.shape.size()));
  }
  parameters_.push_back(ir::parameter(name, type));
  if (argument == nullptr || !pins_.values.contains(name)) return parameters_.back();
  if (argument->size() > Tracker::capacity) {
    fail("it decides a rank or an axis, so it must be short, not {}", type_text(*argument));
  }
  return ir::constant(premises_.values[parameters_.size() - 1] = argument->copy());
}

void Inputs::bind_arguments() {
  if (arguments_ != nullptr) values_ = ir::bind_arguments(parameters_, arrays_of(*arguments_));
}

bool Inputs::pin_sources(std::vector<ir::Value> values, const std::vector<ir::NodePtr>& binders) {
  std::map<ir::Symbol, ir::NodePtr> binder_of;
  for (const ir::NodePtr& binder : binders) {
    for (const ir::Symbol& symbol : symbols_bound_by(*binder)) binder_of.emplace(symbol, binder);
  }
  Pins pins = pins_;
  std::unordered_set<ir::NodePtr> seen;
  while (!values.empty()) {
    const ir::Value x = std::move(values.back());
    values.pop_back();
    if (!seen.insert(x.node).second) continue;
    if (x.as<ir::Parameter>() != nullptr) {
      if (std::ranges::count(parameters_, x) == 0 || !can_be_setting(x.type())) return false;
      pins.values.insert(x.node->origin().label);
    }
    values.insert(values.end(), x.node->operands().begin(), x.node->operands().end());
    for (const ir::Symbol& symbol : symbols_of(*x.node)) {
      if (symbols_.contains(symbol)) {
        pins.extents.insert(symbol.name());
      } else if (const auto found = binder_of.find(symbol); found != binder_of.end()) {
        values.push_back({found->second, 0});
      } else {
        return false;
      }
    }
  }
  const bool has_grown = pins.values != pins_.values || pins.extents != pins_.extents;
  pins_ = std::move(pins);
  return has_grown;
}

bool Inputs::follows_from_extents(const ir::Expr& x) const {
  std::set<ir::Symbol> used;
  collect_symbols(x, used);
  return std::ranges::includes(symbols_, used);
}

std::optional<std::int64_t> Inputs::outcome(const ir::Expr& x, std::optional<std::int64_t> usual) {
  const std::optional<std::int64_t> value = arguments_ != nullptr ? evaluate(x, values_) : usual;
  if (value && std::ranges::count(premises_.outcomes, std::pair(x, *value)) == 0) {
    premises_.outcomes.emplace_back(x, *value);
  }
  return value;
}

}  // namespace plait::onnx
