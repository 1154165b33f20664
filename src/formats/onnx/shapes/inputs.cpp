#include "formats/onnx/shapes/inputs.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <unordered_set>
#include <utility>

#include "base/error.hpp"
#include "base/text.hpp"
#include "formats/onnx/proto/tensor.hpp"
#include "formats/onnx/shapes/tracker.hpp"
#include "ir/arguments.hpp"
#include "ir/build.hpp"

namespace plait::onnx {
namespace {

/// What schedules are costed for: axis 0 is most often a batch, and any other a length.
constexpr std::int64_t likely_batch = 1;
constexpr std::int64_t likely_length = 128;
/// An image with many channels is a map of features, whose sides are short.
constexpr double likely_image_elements = 1 << 19;
constexpr std::int64_t least_likely_side = 16;

/// What converters write as the name of every extent that they do not know.
constexpr std::array<std::string_view, 9> placeholders = {"",     "?",    "*",   "-1",     "None",
                                                          "none", "null", "unk", "unknown"};

/// Settings have few values, which come again. Data would be compiled for at every call.
bool can_be_setting(const ir::Type& type) {
  const std::optional<std::int64_t> size = type.elements().constant();
  return !is_float(type.dtype) && (size ? *size <= Tracker::capacity : type.rank() == 1);
}

std::int64_t likely_extent(const std::vector<Dimension>& dimensions, std::size_t axis) {
  if (axis == 0) return likely_batch;
  const auto is_open = [](const Dimension& dimension) { return dimension.value < 0; };
  const bool is_image = dimensions.size() > 3 && dimensions[1].value > 0 &&
                        std::all_of(dimensions.begin() + 2, dimensions.end(), is_open);
  if (!is_image) return likely_length;
  const double pixels = likely_image_elements / static_cast<double>(dimensions[1].value);
  const double side = std::pow(pixels, 1 / static_cast<double>(dimensions.size() - 2));
  return std::clamp(static_cast<std::int64_t>(side), least_likely_side, likely_length);
}

}  // namespace

bool is_named(const Dimension& dimension) {
  return std::ranges::count(placeholders, dimension.name) == 0;
}

std::string dimension_name(const Dimension& dimension, std::string_view tensor, std::size_t axis) {
  return is_named(dimension) ? std::string(dimension.name) : fmt::format("{}_{}", tensor, axis);
}

const Array* Inputs::next_argument() const {
  return arguments_ != nullptr ? &arguments_->at(parameters_.size()).second : nullptr;
}

ir::Expr Inputs::extent_of(const std::vector<Dimension>& dimensions, std::string_view input,
                           std::size_t axis) {
  const Dimension& dimension = dimensions[axis];
  if (dimension.value >= 0) return dimension.value;
  const Array* argument = next_argument();
  const bool is_given = argument != nullptr && axis < argument->shape().size();
  const std::pair key(dimension.name, is_given ? argument->shape()[axis] : -1);
  if (const auto found = sized_extents_.find(key); found != sized_extents_.end()) {
    shares_names_ = true;
    return found->second;
  }
  const bool is_taken = extents_.contains(dimension.name);
  const std::string name = dimension_name(is_taken ? Dimension{} : dimension, input, axis);
  ir::Expr extent = key.second;
  if (!is_given || !pins_.extents.contains(name)) {
    extent = *symbols_.insert(ir::Symbol::extent(name, likely_extent(dimensions, axis))).first;
  }
  if (!is_named(dimension)) return extent;
  extents_.emplace(dimension.name, extent);
  if (!pins_.separates_names) sized_extents_.emplace(key, extent);
  return extent;
}

std::vector<Dimension> Inputs::dimensions_of(const ValueInfoProto& input) {
  const Array* argument = next_argument();
  if (!input.shape) {
    if (argument == nullptr) throw Restart("its rank is not given");
    return std::vector<Dimension>(argument->shape().size());
  }
  if (!input.shape->empty() || argument == nullptr || !is_boxed_scalar(*argument)) {
    return *input.shape;
  }
  has_boxed_scalars_ = true;
  return {argument->shape().size(), Dimension{.value = 1}};
}

ir::Value Inputs::add(const ValueInfoProto& input) {
  if (!input.is_tensor) fail("only tensors are supported, not sequences, maps or optionals");
  ir::Type type{to_dtype(input.data_type)};
  const std::string name(input.name);
  const Array* argument = next_argument();
  const std::vector<Dimension> dimensions = dimensions_of(input);
  for (std::size_t axis = 0; axis < dimensions.size(); ++axis) {
    type.shape.push_back(extent_of(dimensions, name, axis));
  }
  ir::Value x = parameters_.emplace_back(ir::parameter(name, type));
  if (argument != nullptr && pins_.values.contains(name)) {
    if (argument->size() > Tracker::capacity) {
      fail("it decides a rank or an axis, so it must be short, not {}", type_text(*argument));
    }
    x = ir::constant(guards_.values[parameters_.size() - 1] = argument->copy());
  }
  const bool is_scalar = input.shape && input.shape->empty();
  return is_scalar && pins_.unboxes_scalars ? reshape(x, {}) : x;
}

void Inputs::bind_arguments() {
  if (arguments_ != nullptr) values_ = ir::bind_arguments(parameters_, arrays_of(*arguments_));
}

void Inputs::require(const std::vector<ir::Check>& checks) {
  for (const ir::Check& check : checks) {
    const bool is_decided = std::ranges::includes(symbols_, check.symbols());
    if (arguments_ != nullptr && is_decided && !check.holds(values_)) {
      unmet_ = check;
      throw Error(check.failure(values_));
    }
  }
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
  if (value && std::ranges::count(guards_.outcomes, std::pair(x, *value)) == 0) {
    guards_.outcomes.emplace_back(x, *value);
  }
  return value;
}

bool Inputs::assume(const ir::Check& check) {
  if (!std::ranges::includes(symbols_, check.symbols())) {
    guards_.assumes_data = !pins_.observes_data;
    return guards_.assumes_data;
  }
  if (arguments_ != nullptr && !check.holds(values_)) return false;
  const auto asks_the_same = [&](const ir::Check& other) {
    return other.relation == check.relation && other.left == check.left &&
           other.right == check.right;
  };
  if (std::ranges::none_of(guards_.assumptions, asks_the_same)) {
    guards_.assumptions.push_back(check);
  }
  return true;
}

std::int64_t Inputs::observe(const ir::Value& x, const ir::Effects& effects, std::string_view why) {
  if (!std::exchange(pins_.observes_data, true) || !observer_) throw Restart(std::string(why));
  const ir::Value number = reshape(cast(x, DType::i64), {});
  std::vector<std::int64_t>& seen = guards_.observations;
  return seen.emplace_back(observer_({parameters_, {number}, effects}, seen.size()));
}

}  // namespace plait::onnx
