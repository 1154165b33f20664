#include "driver/model.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/text.hpp"
#include "formats/onnx/import.hpp"
#include "formats/onnx/metadata.hpp"

namespace plait {
namespace {

Extent describe(const sym::Expr& extent) { return {extent.constant(), to_string(extent)}; }

Port describe(std::string name, const ir::Type& type) {
  Port port = {std::move(name), type.dtype, {}};
  for (const sym::Expr& extent : type.shape) port.shape.push_back(describe(extent));
  return port;
}

Model to_model(onnx::Imported imported) {
  Model::State state = {.function = std::move(imported.function),
                        .parameter_count = imported.parameter_count,
                        .source = std::move(imported.source)};
  for (const ir::Value& input : state.function.parameters()) {
    state.inputs.push_back(describe(input.node->origin().label, input.type()));
  }
  for (std::size_t i = 0; i < imported.output_names.size(); ++i) {
    state.outputs.push_back(describe(imported.output_names[i], state.function.results()[i].type()));
  }
  return Model(std::make_shared<const Model::State>(std::move(state)));
}

}  // namespace

Model::Model(std::shared_ptr<const State> state) : state_(std::move(state)) {}

const std::vector<Port>& Model::inputs() const { return state_->inputs; }
const std::vector<Port>& Model::outputs() const { return state_->outputs; }
std::int64_t Model::parameter_count() const { return state_->parameter_count; }

Metadata Model::metadata() const {
  return state_->source ? onnx::read_metadata(*state_->source) : Metadata{};
}

Extent Model::operation_count(const std::map<std::string, std::int64_t>& dims) const {
  const std::vector<sym::Symbol> symbols = state_->function.parameter_symbols();
  sym::Substitution values;
  for (const auto& [name, value] : dims) {
    const auto found = std::ranges::find(symbols, name, &sym::Symbol::name);
    if (found == symbols.end()) {
      fail("the model has no symbol \"{}\"; it has [{}]", name,
           join(symbols, ", ", std::mem_fn(&sym::Symbol::name)));
    }
    values.emplace(*found, value);
  }
  return describe(substitute(ir::operation_count(state_->function), values));
}

Model load(const std::filesystem::path& path) { return to_model(onnx::import_file(path)); }

Model load_bytes(std::span<const std::byte> bytes) { return to_model(onnx::import_bytes(bytes)); }

}  // namespace plait
