#include "formats/onnx/import.hpp"

#include <algorithm>
#include <map>
#include <unordered_map>

#include "base/error.hpp"
#include "base/memory.hpp"
#include "base/text.hpp"
#include "formats/onnx/custom.hpp"
#include "formats/onnx/ops/table.hpp"
#include "formats/onnx/order.hpp"
#include "ir/build.hpp"

namespace plait::onnx {
namespace {

/// What schedules are costed for: axis 0 is most often a batch, and any other a length.
constexpr std::int64_t likely_batch = 1;
constexpr std::int64_t likely_length = 128;

/// NumPy's limit. Without one, a chain of gathers could double the rank at each node.
constexpr int highest_rank = 64;

void require_sane_size(const ir::Type& type) {
  if (type.rank() > highest_rank) fail("a rank of {} is too high", type.rank());
  if (const auto extents = ir::static_extents(type.shape)) {
    Array::view(type.dtype, *extents, nullptr);  // Throws if the size overflows.
  }
}

/// Runs `step` with `label` as the origin of its nodes, and starts its errors with `subject`.
template <class Step>
void on_behalf_of(std::string_view label, const std::string& subject, Step step) {
  const ir::OriginScope scope({std::string(label)});
  try {
    step();
  } catch (const Error& error) {
    std::string_view message = error.what();
    const std::string prefix = message_prefix(ir::OriginScope::current());
    if (message.starts_with(prefix)) message.remove_prefix(prefix.size());
    fail("{}: {}", subject, message);
  }
}

class Importer {
 public:
  Importer(std::int64_t opset, const Source& source, Values parameters, StandIns stand_ins)
      : source_(source),
        stand_ins_(std::move(stand_ins)),
        state_{opset, source.storage},
        parameters_(std::move(parameters)) {}

  Imported import(const GraphProto& graph) {
    const std::vector<const NodeProto*> nodes = dependency_order(graph);
    declarations_ = declarations_of(graph);
    for (const auto& [name, value] : stand_ins_) define(name, value);
    for (const TensorProto& weight : graph.initializers) {
      if (values_.contains(weight.name)) continue;
      on_behalf_of(weight.name, fmt::format("initializer \"{}\"", weight.name),
                   [&] { add_weight(weight); });
    }
    for (const ValueInfoProto& input : graph.inputs) {
      if (values_.contains(input.name)) continue;
      on_behalf_of(input.name, fmt::format("input \"{}\"", input.name),
                   [&] { add_parameter(input); });
    }
    for (const NodeProto* node : nodes) {
      on_behalf_of(node->label(), fmt::format("node \"{}\" ({})", node->label(), node->op_type),
                   [&] { add_node(*node); });
    }
    Values results;
    std::vector<std::string> names;
    for (const ValueInfoProto& output : graph.outputs) {
      if (nibble_dtype(output.data_type)) {
        fail("output \"{}\": int4 and uint4 are supported only inside a model", output.name);
      }
      results.push_back(values_.at(output.name));
      names.emplace_back(output.name);
    }
    return {ir::Function(parameters_, results, state_.effects), names, parameter_count_,
            Source{source_.bytes, state_.storage, source_.definitions}};
  }

 private:
  void add_weight(const TensorProto& weight) {
    const Value value = to_value(weight, state_.storage);
    parameter_count_ += value.type().elements().offset();
    define(weight.name, value);
  }

  void add_parameter(const ValueInfoProto& input) {
    if (!input.is_tensor) fail("only tensors are supported, not sequences, maps or optionals");
    if (!input.shape) fail("its rank is not given");
    ir::Type type{to_dtype(input.data_type)};
    for (const Dimension& dimension : *input.shape) {
      type.shape.push_back(extent_of(dimension, input.name, type.rank()));
    }
    parameters_.push_back(ir::parameter(std::string(input.name), type));
    define(input.name, parameters_.back());
  }

  Expr extent_of(const Dimension& dimension, std::string_view input, int axis) {
    if (dimension.value >= 0) return dimension.value;
    const std::int64_t likely = axis == 0 ? likely_batch : likely_length;
    // Some converters write "?" or "-1" for every extent that they do not know.
    if (dimension.name.empty() || dimension.name == "?" || dimension.name == "-1") {
      return ir::Symbol::extent(fmt::format("{}_{}", input, axis), likely);
    }
    return symbols_
        .try_emplace(dimension.name, ir::Symbol::extent(std::string(dimension.name), likely))
        .first->second;
  }

  void add_node(const NodeProto& node) {
    Values inputs;
    for (const std::string_view name : node.inputs) {
      inputs.push_back(name.empty() ? Value{} : values_.at(name));
    }
    Call call(node, inputs, state_);
    Values results;
    if (const ir::Definition* definition = find_definition(source_.definitions, node)) {
      results = build_defined(*definition, node, inputs, state_);
    } else if (const Builder* builder = find_builder(node.domain, node.op_type)) {
      results = build(*builder, call);
      call.refuse_unread();
    } else {
      results = build_opaque(node, inputs, declarations_, symbols_, state_);
    }
    for (std::size_t i = 0; i < node.outputs.size(); ++i) {
      if (node.outputs[i].empty()) continue;
      if (i >= results.size()) fail("output {} is not supported", i);
      define(node.outputs[i], state_.tracker.simplified(call.abbreviated(results[i])));
    }
  }

  void define(std::string_view name, const Value& value) {
    require_sane_size(value.type());
    values_.emplace(name, value);
  }

  const Source& source_;
  Declarations declarations_;
  StandIns stand_ins_;
  GraphState state_;
  std::unordered_map<std::string_view, Value> values_;
  NamedExtents symbols_;
  Values parameters_;
  std::int64_t parameter_count_ = 0;
};

Imported import_model(const Source& source, Values parameters = {}, StandIns stand_ins = {}) {
  const ModelProto model = parse_model(source.bytes);
  refuse_unsupported_ops(model.graph, source.definitions);
  if (!model.graph.sparse_initializers.empty()) fail("sparse initializers are not supported");
  if (model.graph.outputs.empty()) fail("the graph has no outputs");
  const auto opset = model.opsets.find("");
  if (opset == model.opsets.end() || opset->second < 1) {
    fail("the model names no opset for the default domain; it may be truncated");
  }
  return Importer(opset->second, source, std::move(parameters), std::move(stand_ins))
      .import(model.graph);
}

}  // namespace

Imported import_file(const std::filesystem::path& path, const ir::Definitions& definitions) {
  const MappedFile file = map_file(path);
  try {
    return import_model({file.bytes, {file.owner, ExternalData(path)}, definitions});
  } catch (const Error& error) {
    fail("{}: {}", path.string(), error.what());
  }
}

Imported import_bytes(std::span<const std::byte> bytes, const ir::Definitions& definitions) {
  const std::shared_ptr<void> owner = allocate_bytes(bytes.size());
  const std::span copy(static_cast<std::byte*>(owner.get()), bytes.size());
  std::ranges::copy(bytes, copy.begin());
  return import_model({copy, {owner, ExternalData(std::nullopt)}, definitions});
}

ir::Function import_onto(const Source& source, Values parameters, StandIns stand_ins) {
  return import_model(source, std::move(parameters), std::move(stand_ins)).function;
}

}  // namespace plait::onnx
