#include <algorithm>

#include "formats/plait_file/function_reader.hpp"
#include "formats/plait_file/graph.hpp"

namespace plait::plait_file {
namespace {

/// Version 1 needs 9. The rest is room for a later version to be refused by its name.
constexpr int deepest_json = 64;

/// `described` are the parameters or the results of the main function.
std::vector<Port> read_ports(const JsonPlace& list, const std::vector<ir::Value>& described,
                             ValueReader& values) {
  const std::vector<JsonPlace> items = list.items();
  if (items.size() != described.size()) {
    list.reject("there are {}, but the main function has {}", items.size(), described.size());
  }
  std::vector<Port> ports;
  for (const JsonPlace& item : items) {
    item.refuse_keys_but({"name", "type", "axes"});
    const ir::Type& type = described[ports.size()].type();
    if (const auto stated = values.get<ir::Type>(item["type"]); !is_provably(stated, type)) {
      item["type"].reject("the file says {}, but the main function has {}", to_string(stated),
                          to_string(type));
    }
    const auto axes = values.get<std::vector<std::string>>(item["axes"]);
    const std::set distinct(axes.begin(), axes.end());
    if (!axes.empty() && (axes.size() != type.shape.size() || distinct.size() != axes.size())) {
      item["axes"].reject("expected none, or {} different names", type.rank());
    }
    ports.push_back({.name = read_text(item["name"]), .axes = axes});
  }
  return ports;
}

std::vector<Weight> read_weights(const JsonPlace& list, ValueReader& values) {
  std::vector<Weight> weights;
  std::set<std::string> names;
  std::set<std::string> tensors;
  for (const JsonPlace& item : list.items()) {
    item.refuse_keys_but({"name", "tensor", "trainable", "uses"});
    const Weight& weight =
        weights.emplace_back(Weight{read_text(item["name"]), values.get<Array>(item["tensor"]),
                                    values.get<int>(item["uses"]), item["trainable"].boolean()});
    if (weight.uses < 0) item["uses"].reject("a count cannot be negative");
    if (!names.insert(weight.name).second) item["name"].reject("another weight has this name");
    if (!tensors.insert(item["tensor"].string()).second) {
      item["tensor"].reject("this tensor is another weight already");
    }
    if (weight.is_trainable && !is_float(weight.value.dtype())) {
      item["trainable"].reject("a weight of type {} cannot be trained", type_text(weight.value));
    }
  }
  return weights;
}

Metadata read_notes(const JsonPlace& place) {
  place.refuse_keys_but({"producer", "domain", "version", "description", "graph_name",
                         "graph_description", "properties"});
  Metadata metadata = {.producer = read_text(place["producer"]),
                       .domain = read_text(place["domain"]),
                       .version = place["version"].integer(),
                       .description = read_text(place["description"]),
                       .graph_name = read_text(place["graph_name"]),
                       .graph_description = read_text(place["graph_description"])};
  for (const JsonPlace& item : place["properties"].items()) {
    item.refuse_keys_but({"key", "value"});
    metadata.properties[read_text(item["key"])] = read_text(item["value"]);
  }
  return metadata;
}

ir::Function read_unfolded(const JsonPlace& graph, const ir::Function& main, ValueReader& values) {
  ir::Function unfolded = read_function(graph["unfolded"], graph["functions"], values);
  const auto are_alike = [](const ir::Value& a, const ir::Value& b) {
    return a.dtype() == b.dtype() && a.rank() == b.rank();
  };
  if (types_of(unfolded.parameters()) != types_of(main.parameters()) ||
      !std::ranges::equal(unfolded.results(), main.results(), are_alike)) {
    graph["unfolded"].reject("it must take and give what the main function does");
  }
  return unfolded;
}

}  // namespace

JsonPlace open_graph(std::string_view text) {
  JsonPlace graph(text, "the graph", deepest_json);
  if (const std::int64_t version = graph["version"].integer(1); version > newest_version) {
    fail("the file has format version {}, but this release of Plait reads only up to {}", version,
         newest_version);
  }
  return graph;
}

Contents decode(const JsonPlace& graph, const NamedArrays& tensors) {
  graph.refuse_keys_but({"version", "metadata", "symbols", "inputs", "outputs", "parameter_count",
                         "weights", "main", "unfolded", "functions"});
  ValueReader values(graph["symbols"], tensors);
  Contents contents = {.function = read_function(graph["main"], graph["functions"], values)};
  if (!graph["unfolded"].is_null()) {
    contents.unfolded = read_unfolded(graph, contents.function, values);
  }
  contents.inputs = read_ports(graph["inputs"], contents.function.parameters(), values);
  contents.outputs = read_ports(graph["outputs"], contents.function.results(), values);
  contents.weights = read_weights(graph["weights"], values);
  contents.parameter_count = graph["parameter_count"].integer(0);
  contents.metadata = read_notes(graph["metadata"]);
  return contents;
}

}  // namespace plait::plait_file
