#include <algorithm>
#include <unordered_map>

#include "formats/plait_file/graph.hpp"
#include "formats/plait_file/value_writer.hpp"
#include "ir/decomposable/attention.hpp"
#include "ir/decomposable/dequantize.hpp"
#include "rewrite/rebuild.hpp"

namespace plait::plait_file {
namespace {

void collect_all_symbols(const ir::Function& function, std::set<ir::Symbol>& symbols) {
  for (const ir::NodePtr& node : function.nodes()) {
    symbols.merge(symbols_of(*node));
    for (const auto& [name, region] : regions_of(node->op())) collect_all_symbols(*region, symbols);
  }
  for (const ir::Check& check : function.effects().checks) symbols.merge(check.symbols());
}

/// A function's checks end in those of its nodes, which a reader derives again. These are the rest.
std::vector<ir::Check> own_checks(const ir::Function& function) {
  std::vector<ir::Check> own = function.effects().checks;
  const ir::Function bare(function.parameters(), function.results(),
                          {.binders = function.effects().binders});
  const std::vector<ir::Check>& derived = bare.effects().checks;
  for (auto check = derived.rbegin(); check != derived.rend() && !own.empty(); ++check) {
    const ir::Check& last = own.back();
    if (check->relation == last.relation && check->left == last.left &&
        check->right == last.right && check->subject == last.subject) {
      own.pop_back();
    }
  }
  return own;
}

bool is_same_place(const Location& a, const Location& b) {
  if (a.file == nullptr || b.file == nullptr) return a.file == b.file;
  return a.line == b.line && std::string_view(a.file) == b.file;
}

/// Lists functions after their regions.
class FunctionWriter {
 public:
  explicit FunctionWriter(ValueWriter& value) : value_(value) {}

  /// Gives the function's position in the list. `holder` is the origin of the node whose region it
  /// is: the nodes that share it leave it out, so that the bodies of two layers are equal.
  std::size_t add(const ir::Function& function, const Origin& holder = {}) {
    const std::int64_t nodes_before = nodes_seen_;
    Numbers numbers;
    std::vector<std::string> nodes;
    nodes.reserve(function.nodes().size());
    for (const ir::NodePtr& node : function.nodes()) {
      numbers.emplace(node.get(), nodes.size());
      nodes.push_back(node_text(*node, numbers, holder));
    }
    nodes_seen_ += std::ssize(nodes);
    std::vector<ir::Value> binders;
    for (const ir::NodePtr& node : function.effects().binders) {
      const bool is_new = std::ranges::count(binders, node, &ir::Value::node) == 0;
      if (is_new && !symbols_bound_by(*node).empty()) binders.push_back({node, 0});
    }
    std::string text = object_of({{"nodes", lines_of(nodes)},
                                  {"results", references(function.results(), numbers)},
                                  {"binders", references(binders, numbers)},
                                  {"checks", value_(own_checks(function))}},
                                 ",\n");

    if (nodes_seen_ - nodes_before <= largest_shared_function) {
      const auto [first, is_new] = shared_.emplace(text, functions_.size());
      if (!is_new) return first->second;
    }
    functions_.push_back(std::move(text));
    return functions_.size() - 1;
  }

  [[nodiscard]] const std::vector<std::string>& functions() const { return functions_; }

  [[nodiscard]] std::int64_t version() const { return version_; }

 private:
  using Numbers = std::unordered_map<const ir::Node*, std::size_t>;

  std::string node_text(const ir::Node& node, const Numbers& numbers, const Origin& holder) {
    const Origin& origin = node.origin();
    Members attributes;
    const auto add_fields = [&](auto... fields) { (add_field(fields, origin, attributes), ...); };
    const auto describe = [&](const auto& op) {
      op.fields(op, add_fields);
      return op.name;
    };
    Members members = {{"op", json_string(std::visit(describe, node.op()))},
                       {"operands", references(node.operands(), numbers)},
                       {"attributes", object_of(attributes)},
                       {"types", value_(node.types())}};
    if (origin.label != holder.label) members.emplace_back("label", value_(origin.label));
    if (!is_same_place(origin.location, holder.location)) {
      members.emplace_back("location", location_text(origin.location));
    }
    if (const auto& [device, index, rank] = origin.place; origin.place != Place{}) {
      members.emplace_back("place", object_of({{"device", value_(device)},
                                               {"index", value_(index)},
                                               {"rank", value_(rank)}}));
      version_ = std::max(version_, version_with_places);
    }
    if (is_decomposable(node.op())) version_ = std::max(version_, version_with_decomposable_ops);
    if (const auto* op = node.as<ir::Dequantize>(); op != nullptr && format_of(*op).is_split()) {
      version_ = std::max(version_, version_with_split_codes);
    }
    return object_of(members);
  }

  template <class T>
  void add_field(ir::Field<const T> field, const Origin& origin, Members& members) {
    if constexpr (std::is_same_v<T, ir::Region>) {
      members.emplace_back(field.name, field.value ? value_(add(*field.value, origin)) : "null");
    } else if constexpr (std::is_same_v<T, Array>) {
      members.emplace_back(field.name, value_(field.value, origin.label));
    } else if constexpr (!std::is_same_v<T, std::shared_ptr<const ir::Native>>) {
      members.emplace_back(field.name, value_(field.value));
    }
  }

  [[nodiscard]] std::string location_text(const Location& location) const {
    if (location.file == nullptr) return "null";
    return object_of(
        {{"file", value_(std::string(location.file))}, {"line", value_(location.line)}});
  }

  static std::string references(const std::vector<ir::Value>& values, const Numbers& numbers) {
    const auto reference = [&](const ir::Value& x) {
      const std::size_t number = numbers.at(x.node.get());
      return x.index == 0 ? std::to_string(number) : fmt::format("[{},{}]", number, x.index);
    };
    return "[" + join(values, ",", reference) + "]";
  }

  ValueWriter& value_;
  std::int64_t version_ = 1;
  std::vector<std::string> functions_;
  std::unordered_map<std::string, std::size_t> shared_;
  std::int64_t nodes_seen_ = 0;
};

std::string ports_text(const std::vector<Port>& ports, const std::vector<ir::Value>& values,
                       ValueWriter& value) {
  std::vector<std::string> items;
  items.reserve(ports.size());
  for (const Port& port : ports) {
    items.push_back(object_of({{"name", value(port.name)},
                               {"type", value(values.at(items.size()).type())},
                               {"axes", value(port.axes)}}));
  }
  return lines_of(items);
}

std::string weights_text(const std::vector<Weight>& weights, ValueWriter& value) {
  std::vector<std::string> items;
  items.reserve(weights.size());
  for (const Weight& weight : weights) {
    items.push_back(object_of({{"name", value(weight.name)},
                               {"tensor", json_string(value.tensors()[items.size()].first)},
                               {"trainable", value(weight.is_trainable)},
                               {"uses", value(weight.uses)}}));
  }
  return lines_of(items);
}

std::string metadata_text(const Metadata& metadata, ValueWriter& value) {
  std::vector<std::string> properties;
  properties.reserve(metadata.properties.size());
  for (const auto& [key, text] : metadata.properties) {
    properties.push_back(object_of({{"key", value(key)}, {"value", value(text)}}));
  }
  return object_of({{"producer", value(metadata.producer)},
                    {"domain", value(metadata.domain)},
                    {"version", value(metadata.version)},
                    {"description", value(metadata.description)},
                    {"graph_name", value(metadata.graph_name)},
                    {"graph_description", value(metadata.graph_description)},
                    {"properties", lines_of(properties)}});
}

/// The format has no dropout in an attention, which differentiation may have put there.
ir::Function in_stored_ops(const ir::Function& f) {
  const auto is_unknown = [](const ir::Node& node) {
    return attention_of(node) != nullptr && has_dropout(*attention_of(node));
  };
  if (!any_node(f, is_unknown)) return f;
  return rewrite::rebuild_deeply(f, [&](const ir::NodePtr& node, const ir::NodePtr&, ir::Effects&) {
    return is_unknown(*node) ? ir::inline_call(*decomposition_of(*node), node->operands())
                             : results_of(node);
  });
}

}  // namespace

Encoded encode(const Contents& contents) {
  std::set<ir::Symbol> symbols;
  collect_all_symbols(contents.function, symbols);
  if (contents.unfolded) collect_all_symbols(*contents.unfolded, symbols);
  ValueWriter value(symbols, contents.weights);
  FunctionWriter writer(value);
  const std::size_t main = writer.add(in_stored_ops(contents.function));
  std::optional<std::size_t> unfolded;
  if (contents.unfolded) unfolded = writer.add(in_stored_ops(*contents.unfolded));

  const Members members = {
      {"version", value(writer.version())},
      {"metadata", metadata_text(contents.metadata, value)},
      {"symbols", value.symbols()},
      {"inputs", ports_text(contents.inputs, contents.function.parameters(), value)},
      {"outputs", ports_text(contents.outputs, contents.function.results(), value)},
      {"parameter_count", value(contents.parameter_count)},
      {"weights", weights_text(contents.weights, value)},
      {"main", value(main)},
      {"unfolded", value(unfolded)},
      {"functions", lines_of(writer.functions())}};
  return {object_of(members, ",\n") + "\n", value.tensors()};
}

}  // namespace plait::plait_file
