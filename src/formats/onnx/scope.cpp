#include "formats/onnx/scope.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "formats/onnx/errors.hpp"
#include "formats/onnx/ops/control.hpp"
#include "formats/onnx/ops/table.hpp"
#include "formats/onnx/order.hpp"
#include "formats/onnx/sparse.hpp"
#include "ir/build.hpp"

namespace plait::onnx {
namespace {

/// NumPy's limit. Without one, a chain of gathers could double the rank at each node.
constexpr int highest_rank = 64;

/// Each fork doubles the code for the nodes that follow it.
constexpr int most_forks = 5;

void require_sane_size(const ir::Type& type) {
  if (type.rank() > highest_rank) fail("a rank of {} is too high", type.rank());
  if (const auto extents = ir::static_extents(type.shape)) {
    Array::view(type.dtype, *extents, nullptr);  // Throws if the size overflows.
  }
}

std::vector<ir::NodePtr> binders_around(const RegionState& innermost) {
  std::vector<ir::NodePtr> binders;
  for (const RegionState* region = &innermost; region != nullptr; region = region->outer) {
    binders = ir::joined(std::move(binders), region->effects.binders);
  }
  return binders;
}

/// Runs `action` with `label` as the origin of its nodes, and starts its errors with `subject`.
/// What is undecided for want of some inputs starts the import again.
template <class Action>
void on_behalf_of(RegionState& region, std::string_view label, const std::string& subject,
                  Action action) {
  const ir::OriginScope scope({std::string(label)});
  const auto prefixed = [&](std::string_view message) {
    const std::string prefix = message_prefix(ir::OriginScope::current());
    if (message.starts_with(prefix)) message.remove_prefix(prefix.size());
    return fmt::format("{}: {}", subject, message);
  };
  try {
    action();
  } catch (const Restart& restart) {
    throw Restart(prefixed(restart.reason));
  } catch (const Undecided& error) {
    const bool can_know = region.model.inputs.pin_sources(error.causes, binders_around(region));
    if (can_know) throw Restart(prefixed(error.what()));
    throw Undecided(prefixed(error.what()));
  } catch (const Unsupported& error) {
    throw Unsupported(prefixed(error.what()));
  } catch (const Error& error) {
    throw Error(prefixed(error.what()));
  }
}

}  // namespace

Scope::Scope(const GraphProto& graph, RegionState& region, const Scope* outer)
    : graph_(graph),
      region_(region),
      outer_(outer),
      forks_(outer != nullptr ? outer->forks_ : 0),
      order_(dependency_order(graph, outer != nullptr)),
      declarations_(declarations_of(graph)) {}

void Scope::define(std::string_view name, Item item) {
  if (const auto* tensor = item.as<Value>()) require_sane_size(tensor->type());
  items_.emplace(name, std::move(item));
}

void Scope::add_input(const ValueInfoProto& input) {
  on_behalf_of(region_, input.name, fmt::format("input \"{}\"", input.name),
               [&] { define(input.name, region_.model.inputs.add(input)); });
}

Items Scope::import() {
  add_weights();
  return import_from(0);
}

Items Scope::import_after(const NodeProto& node, Items results, RegionState& region) const {
  Scope rest(graph_, region, this);
  ++rest.forks_;
  Call call(node, {}, region, rest);
  rest.define_outputs(node, std::move(results), call);
  return rest.import_from(std::ranges::find(rest.order_, &node) - rest.order_.begin() + 1);
}

Items Scope::import_from(std::size_t first) {
  for (std::size_t i = first; i < order_.size(); ++i) {
    const NodeProto& node = *order_[i];
    try {
      on_behalf_of(region_, node.label(),
                   fmt::format("node \"{}\" ({})", node.label(), node.op_type),
                   [&] { add_node(node); });
    } catch (const Undecided&) {
      if (const std::optional<Items> outputs = forked_at(node)) return *outputs;
      throw;
    }
  }
  Items outputs;
  outputs.reserve(graph_.outputs.size());
  for (const ValueInfoProto& output : graph_.outputs) outputs.push_back(find(output.name));
  return outputs;
}

/// The graph's outputs, if `node` is an If whose branches lead to outputs of the same ranks.
std::optional<Items> Scope::forked_at(const NodeProto& node) {
  if (!node.domain.empty() || node.op_type != "If" || forks_ == most_forks) return std::nullopt;
  const ir::OriginScope origin({std::string(node.label())});
  Call call(node, {find(node.inputs.at(0))}, region_, *this);
  try {
    return if_with_rest(call);
  } catch (const Error&) {
    return std::nullopt;
  }
}

const Item& Scope::find(std::string_view name) const {
  for (const Scope* scope = this; scope != nullptr; scope = scope->outer_) {
    const auto found = scope->items_.find(name);
    if (found != scope->items_.end()) return found->second;
  }
  fail("\"{}\" is not defined", name);
}

void Scope::add_weights() {
  ModelState& model = region_.model;
  const auto add = [&](std::string_view name, const auto& tensor) {
    if (items_.contains(name)) return;
    on_behalf_of(region_, name, fmt::format("initializer \"{}\"", name), [&] {
      const auto stand_in = model.stand_ins.find(std::string(name));
      const bool is_replaced = stand_in != model.stand_ins.end();
      define(name, is_replaced ? stand_in->second : to_value(tensor, model.source.storage));
    });
  };
  for (const TensorProto& tensor : graph_.initializers) add(tensor.name, tensor);
  for (const SparseTensorProto& tensor : graph_.sparse_initializers) {
    add(tensor.values.name, tensor);
  }
}

void Scope::add_node(const NodeProto& node) {
  if (--region_.model.allowance < 0) {
    throw Unsupported("the model's loops are nested too deeply, or unroll too far");
  }
  Items inputs;
  inputs.reserve(node.inputs.size());
  for (const std::string_view name : node.inputs) {
    inputs.push_back(name.empty() ? Item() : find(name));
  }
  Call call(node, std::move(inputs), region_, *this);
  define_outputs(node, build_node(node, call), call);
}

void Scope::define_outputs(const NodeProto& node, Items results, Call& call) {
  for (std::size_t i = 0; i < node.outputs.size(); ++i) {
    if (node.outputs[i].empty()) continue;
    if (i >= results.size()) throw Unsupported(fmt::format("output {} is not supported", i));
    if (const auto* tensor = results[i].as<Value>()) {
      results[i].content = region_.tracker.simplified(call.abbreviated(*tensor));
    }
    define(node.outputs[i], std::move(results[i]));
  }
}

Items Scope::build_node(const NodeProto& node, Call& call) {
  ModelState& model = region_.model;
  const ir::Definition* definition = find_definition(model.source.definitions, node);
  const Builder* builder = find_builder(node.domain, node.op_type);
  if (definition != nullptr || builder == nullptr) {
    Storage& storage = model.source.storage;
    const Values results = definition != nullptr ? build_defined(*definition, node, call, storage)
                                                 : build_opaque(node, call, declarations_,
                                                                model.inputs.extents(), storage);
    return {results.begin(), results.end()};
  }
  if (node.domain.empty() && call.opset() < 1) {
    throw Unsupported("the model names no opset for the default domain; it may be truncated");
  }
  Items results = build(*builder, call);
  call.refuse_unread();
  return results;
}

}  // namespace plait::onnx
