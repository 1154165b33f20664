#include "formats/onnx/scope.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "formats/onnx/errors.hpp"
#include "formats/onnx/ops/table.hpp"
#include "formats/onnx/proto/order.hpp"
#include "formats/onnx/proto/sparse.hpp"
#include "formats/onnx/shapes/fork.hpp"
#include "ir/build.hpp"

namespace plait::onnx {
namespace {

/// NumPy's limit. Without one, a chain of gathers could double the rank at each node.
constexpr int highest_rank = 64;

/// Each fork doubles the code for the nodes that it takes in.
constexpr int most_forks = 5;

void require_sane_size(const ir::Type& type) {
  if (type.rank() > highest_rank) fail("a rank of {} is too high", type.rank());
  if (const auto extents = ir::static_extents(type.shape)) {
    Array::view(type.dtype, *extents, nullptr);  // Throws if the size overflows.
  }
}

/// Made within a fork, a constant would come out of it as a value that is known only at run time.
std::vector<const NodeProto*> with_constants_first(const std::vector<const NodeProto*>& order) {
  std::vector<const NodeProto*> constants;
  std::vector<const NodeProto*> others;
  for (const NodeProto* node : order) {
    (node->op_type == "Constant" && node->inputs.empty() ? constants : others).push_back(node);
  }
  return ir::joined(std::move(constants), others);
}

/// Runs `action` with `label` as the origin of its nodes, and starts its errors with `subject`.
template <class Action>
void on_behalf_of(std::string_view label, const std::string& subject, Action action) {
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
    throw Undecided(prefixed(error.what()));
  } catch (const Unsupported& error) {
    throw Unsupported(prefixed(error.what()));
  } catch (const Stopped&) {
    throw;
  } catch (const Error& error) {
    throw Error(prefixed(error.what()));
  }
}

}  // namespace

RegionState RegionState::inner(ir::Effects& inner_effects) const {
  RegionState region = {model, inner_effects, this, step};
  region.abbreviations = abbreviations;
  region.tracker.arithmetic() = tracker.arithmetic();
  return region;
}

std::vector<ir::NodePtr> RegionState::binders_around() const {
  return outer != nullptr ? ir::joined(effects.binders, outer->binders_around()) : effects.binders;
}

Scope::Scope(const GraphProto& graph, RegionState& region, const Scope* outer)
    : graph_(graph),
      region_(region),
      outer_(outer),
      forks_(outer != nullptr ? outer->forks_ : 0),
      order_(with_constants_first(dependency_order(graph, outer != nullptr))),
      declarations_(declarations_of(graph)) {}

Scope::Scope(const Scope& outer, RegionState& region, bool branch)
    : graph_(outer.graph_),
      region_(region),
      outer_(&outer),
      forks_(outer.forks_ + 1),
      order_(outer.order_),
      next_(outer.next_),
      branches_(outer.branches_),
      declarations_(outer.declarations_) {
  branches_.push_back(branch);
}

void Scope::define(std::string_view name, Item item) {
  if (const auto* tensor = item.as<Value>()) require_sane_size(tensor->type());
  items_.emplace(name, std::move(item));
}

void Scope::add_input(const ValueInfoProto& input) {
  on_behalf_of(input.name, fmt::format("input \"{}\"", input.name),
               [&] { define(input.name, region_.model.inputs.add(input)); });
}

Items Scope::import() {
  add_weights();
  while (next_ < order_.size()) advance();
  Items outputs;
  outputs.reserve(graph_.outputs.size());
  for (const ValueInfoProto& output : graph_.outputs) outputs.push_back(find(output.name));
  return outputs;
}

bool Scope::can_fork() const {
  return forks_ < most_forks && !region_.model.unforkable.contains(order_[next_]);
}

void Scope::advance() {
  const NodeProto& node = *order_[next_];
  const std::string subject = fmt::format("node \"{}\" ({})", node.label(), node.op_type);
  const auto add = [&] {
    add_node(node);
    ++next_;
  };
  on_behalf_of(node.label(), subject, [&] {
    try {
      add();
    } catch (const ForkWanted& wanted) {
      if (Fork(*this).import(wanted.condition)) return;
      region_.model.unforkable.insert(&node);
      add();
    }
  });
  branches_.clear();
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
    on_behalf_of(name, fmt::format("initializer \"{}\"", name), [&] {
      const Value value = to_value(tensor, model.source.storage);
      model.initializers.names.emplace(value, name);
      define(name, value);
    });
  };
  for (const TensorProto& tensor : graph_.initializers) {
    if (const auto given = model.replaced.find(&tensor); given != model.replaced.end()) {
      define(tensor.name, to_value(tensor, given->second));
    } else {
      add(tensor.name, tensor);
    }
  }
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
  ModelState& model = region_.model;
  const bool is_built_in = find_definition(model.source.definitions, node) == nullptr;
  const auto narrowing = is_built_in ? model.statistics.widen(node, inputs) : std::nullopt;
  Call call(node, std::move(inputs), region_, *this);
  Items results = build_node(node, call);
  if (narrowing) results[0] = model.statistics.narrow(*results[0].as<Value>(), *narrowing);
  define_outputs(node, std::move(results), call);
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
