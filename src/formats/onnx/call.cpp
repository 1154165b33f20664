#include "formats/onnx/call.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/text.hpp"
#include "formats/onnx/errors.hpp"
#include "formats/onnx/proto/order.hpp"
#include "formats/onnx/proto/sparse.hpp"
#include "formats/onnx/scope.hpp"
#include "ir/build.hpp"

namespace plait::onnx {
namespace {

using AttributeKind = AttributeProto::Kind;

/// Odd, and so large that the numbers of different steps, loops and nodes do not meet.
constexpr std::int64_t step_multiplier = 0x5851'f42d'4c95'7f2d;

std::string_view describe(AttributeKind kind) {
  switch (kind) {
    case AttributeKind::real: return "a float";
    case AttributeKind::integer: return "an integer";
    case AttributeKind::text: return "a string";
    case AttributeKind::reals: return "a list of floats";
    case AttributeKind::integers: return "a list of integers";
    case AttributeKind::texts: return "a list of strings";
    case AttributeKind::graph: return "a graph";
    default: return "a tensor";
  }
}

}  // namespace

int settle_axis(std::int64_t axis, int rank) {
  if (axis < -rank || axis >= rank) fail("axis {} is out of range for rank {}", axis, rank);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

AxisList settle_axes(const Integers& axes, int rank) {
  AxisList settled;
  for (const std::int64_t axis : axes) {
    const int position = settle_axis(axis, rank);
    if (std::ranges::count(settled, position) > 0) fail("axis {} is given twice", position);
    settled.push_back(position);
  }
  return settled;
}

Call::Call(const NodeProto& node, Items inputs, RegionState& region, const Scope& scope)
    : Context(region.effects, node.op_type),
      node_(node),
      inputs_(std::move(inputs)),
      region_(region),
      scope_(scope) {}

std::int64_t Call::opset() const { return node_.opset != 0 ? node_.opset : region_.model.opset; }

Value Call::draw_number(bool is_seeded) {
  const Value number = ir::from_extent(region_.model.draws[is_seeded ? &node_ : nullptr]++);
  return region_.step ? *region_.step + number : number;
}

const Item& Call::item(std::size_t position) {
  static const Item left_out;
  read_inputs_.insert(position);
  return position < inputs_.size() ? inputs_[position] : left_out;
}

const Value& Call::input(std::size_t position) {
  if (item(position).is_absent()) fail("input {} is missing", position);
  const auto* tensor = item(position).as<Value>();
  if (tensor == nullptr) fail("input {} must be a tensor, not a sequence", position);
  return *tensor;
}

const Value& Call::float_input(std::size_t position) {
  const Value& x = input(position);
  if (!is_float(x.dtype())) fail("input {} must be floats, not {}", position, to_string(x.type()));
  return x;
}

std::optional<Value> Call::optional_input(std::size_t position) {
  if (item(position).is_absent()) return std::nullopt;
  return input(position);
}

Values Call::all_inputs() {
  Values all = {input(0)};
  while (all.size() < inputs_.size()) all.push_back(input(all.size()));
  return all;
}

std::optional<Value> Call::optional_list(std::string_view name, std::size_t position, int since) {
  if (opset() >= since) return optional_input(position);
  if (!has(name)) return std::nullopt;
  return list(name, position, since);
}

Value Call::list(std::string_view name, std::size_t position, int since) {
  if (opset() >= since) return input(position);
  const Integers values = integers(name);
  return ir::constant(Array::from(values, {std::ssize(values)}));
}

bool Call::has(std::string_view name) const {
  return std::ranges::count(node_.attributes, name, &AttributeProto::name) > 0;
}

const AttributeProto* Call::attribute(std::string_view name, AttributeKind kind, bool required) {
  const auto found = std::ranges::find(node_.attributes, name, &AttributeProto::name);
  if (found == node_.attributes.end()) {
    if (required) fail("the attribute \"{}\" is missing", name);
    return nullptr;
  }
  if (found->kind != kind) fail("the attribute \"{}\" must be {}", name, describe(kind));
  read_attributes_.insert(found->name);
  return &*found;
}

std::int64_t Call::integer(std::string_view name, std::optional<std::int64_t> fallback) {
  const AttributeProto* found = attribute(name, AttributeKind::integer, !fallback);
  return found != nullptr ? found->integer : fallback.value_or(0);
}

bool Call::flag(std::string_view name, bool fallback) {
  return integer(name, fallback ? 1 : 0) != 0;
}

double Call::real(std::string_view name, std::optional<double> fallback) {
  const AttributeProto* found = attribute(name, AttributeKind::real, !fallback);
  return found != nullptr ? found->real : static_cast<float>(fallback.value_or(0));
}

Integers Call::integers(std::string_view name, std::optional<Integers> fallback) {
  const AttributeProto* found = attribute(name, AttributeKind::integers, !fallback);
  return found != nullptr ? found->integers : std::move(fallback).value_or(Integers{});
}

std::vector<float> Call::reals(std::string_view name) {
  return attribute(name, AttributeKind::reals, true)->reals;
}

std::string_view Call::text(std::string_view name) {
  return attribute(name, AttributeKind::text, true)->text;
}

std::vector<std::string_view> Call::texts(std::string_view name) {
  return attribute(name, AttributeKind::texts, true)->texts;
}

std::string_view Call::choice(std::string_view name,
                              std::initializer_list<std::string_view> supported) {
  return supported.begin()[chosen_position(name, supported)];
}

std::size_t Call::chosen_position(std::string_view name,
                                  const std::vector<std::string_view>& supported) {
  const std::string_view chosen = has(name) ? text(name) : "";
  // Some exporters write an empty string for an attribute that they leave unset.
  if (chosen.empty()) return 0;
  const auto found = std::ranges::find(supported, chosen);
  if (found != supported.end()) return found - supported.begin();
  throw Unsupported(fmt::format("{} \"{}\" is not supported, only {}", name, chosen,
                                join(supported, ", ", std::identity{})));
}

Value Call::tensor(std::string_view name) {
  Storage& storage = region_.model.source.storage;
  const auto found = std::ranges::find(node_.attributes, name, &AttributeProto::name);
  if (found != node_.attributes.end() && found->kind == AttributeKind::sparse_tensor) {
    return to_value(*attribute(name, AttributeKind::sparse_tensor, true)->sparse_tensor, storage);
  }
  return to_value(attribute(name, AttributeKind::tensor, true)->tensor, storage);
}

const GraphProto& Call::graph(std::string_view name) {
  return *attribute(name, AttributeKind::graph, true)->graph;
}

Items Call::run(const GraphProto& graph, const Items& arguments) {
  const std::vector<const ValueInfoProto*> inputs = inputs_of(graph, false);
  if (inputs.size() != arguments.size()) {
    throw Unsupported(
        fmt::format("its subgraph must have {} inputs, not {}", arguments.size(), inputs.size()));
  }
  Scope scope(graph, region_, &scope_);
  for (std::size_t i = 0; i < inputs.size(); ++i) scope.define(inputs[i]->name, arguments[i]);
  return scope.import();
}

Values Call::in_region(ir::Effects& effects, const std::optional<Value>& number,
                       const std::function<Values(Call&)>& build) {
  RegionState region = region_.inner(effects);
  if (number) {
    const Value earlier = region_.step.value_or(ir::from_extent(0)) + ir::from_extent(1);
    region.step = (earlier + *number) * ir::from_extent(step_multiplier);
  }
  Call inner(node_, {}, region, scope_);
  return build(inner);
}

std::optional<std::int64_t> Call::known_number(const Value& x) {
  // Every caller can do without, and a branch on a weight must follow it as it trains.
  if (region_.tracker.follows_from_weights(x)) return std::nullopt;
  const std::optional<Expr> known = known_extent(x);
  return known ? known->constant() : std::nullopt;
}

std::optional<Expr> Call::known_extent(const Value& x) {
  if (is_float(x.dtype())) fail("integers are needed, not {}", to_string(x.dtype()));
  const std::vector<Known>* elements = region_.tracker.elements(x);
  if (elements == nullptr || elements->size() != 1) return std::nullopt;
  const std::optional<Symbolic> known = to_symbolic(elements->front());
  if (!known) return std::nullopt;
  for (const Expr& margin : known->margins) {
    if (!assumes(ir::Check::Relation::less_equal, 0, margin,
                 "the room for an extent in an i32 or an f32"))
      return std::nullopt;
  }
  region_.tracker.rely_on(x);
  return known->numerator;
}

Shape Call::extents(const Value& list, std::string_view what, std::optional<std::int64_t> lowest) {
  Shape shape;
  for (const Value& entry : items(list, what)) shape.push_back(extent(entry, what, lowest));
  return shape;
}

Value Call::extent_value(const Expr& extent) {
  region_.tracker.arithmetic().note_extent(extent);
  return ir::from_extent(extent);
}

Value Call::abbreviated(Value x) {
  auto& abbreviations = region_.abbreviations;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Expr formula = x.shape()[axis];
    if (!is_unwieldy(formula)) continue;
    auto found = std::ranges::find(abbreviations, formula, &std::pair<Expr, Expr>::first);
    if (found == abbreviations.end()) {
      const Expr symbol = bind(ir::from_extent(formula), "extent", {.lowest = 0});
      found = abbreviations.insert(found, {formula, symbol});
    }
    x = ir::slice(x, axis, 0, found->second);
  }
  return x;
}

void Call::refuse_unread() const {
  for (std::size_t position = 0; position < inputs_.size(); ++position) {
    if (!inputs_[position].is_absent() && !read_inputs_.contains(position)) {
      throw Unsupported(fmt::format("input {} is not supported in opset {}", position, opset()));
    }
  }
  for (const AttributeProto& given : node_.attributes) {
    // ONNX reserves two underscores for the notes of tools.
    if (!read_attributes_.contains(given.name) && !given.name.starts_with("__")) {
      throw Unsupported(
          fmt::format("the attribute \"{}\" is not supported in opset {}", given.name, opset()));
    }
  }
}

}  // namespace plait::onnx
