#include "nn/adapt/adapters.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>

#include "base/error.hpp"
#include "driver/model.hpp"
#include "formats/safetensors.hpp"
#include "formats/unique_names.hpp"
#include "ir/build.hpp"
#include "nn/adapt/fresh_values.hpp"
#include "nn/adapt/onnx_adapters.hpp"
#include "rewrite/rebuild.hpp"

namespace plait::adapt {
namespace {

using ir::Value;

/// Far above the width of any layer, at which an adapter is no longer thin.
constexpr std::int64_t highest_rank = 65536;

std::string name_of_factor(const std::string& module, char factor) {
  return fmt::format("{}.lora_{}.weight", module, factor);
}

/// `x @ factor.T`, summed along `axis` of `x`.
Value times_factor(const Value& x, int axis, const Weight& factor) {
  const auto stored = [&] {
    const ir::OriginScope scope({factor.name});
    return ir::constant(factor.value);
  };
  return ir::make(ir::Contract{{}, {}, {axis}, {1}}, {x, cast(stored(), x.dtype())});
}

/// `MatMulNBits` may reorder its input to suit its codes. An adapter takes it as it came.
Value adapter_input(const Product& product) {
  const Value input = product.layer_input();
  const bool is_reordered = product.data().as<ir::Gather>() != nullptr &&
                            input.shape() == product.data().shape() && !product.label().empty() &&
                            product.node->origin().location.file == nullptr;
  return is_reordered ? input : product.data();
}

Value adapted(const Product& product, const Adapter& adapter) {
  const Value y = {product.node, 0};
  const auto* op = y.as<ir::Contract>();
  const Value x = cast(adapter_input(product), widened(y.dtype()));
  Value thin = times_factor(x, (product.side == 0 ? op->right_sum : op->left_sum)[0], adapter.a);
  if (adapter.scale() != 1) thin = thin * like(thin, adapter.scale());
  Value change = times_factor(thin, y.rank() - 1, adapter.b);
  if (product.side == 0) change = move_axis(change, y.rank() - 1, 0);
  return cast(cast(y, change.dtype()) + change, y.dtype());
}

/// The factors are constants, labelled with their names.
ir::Function with_adapters(const ir::Function& f, const std::vector<Weight>& weights,
                           const Adapters& adapters) {
  const Products products(f, weights);
  return rewrite::rebuild_deeply(
      f, [&](const ir::NodePtr& node, const ir::NodePtr& original, ir::Effects& /*effects*/) {
        const Product* product = products.find(*original);
        if (product == nullptr || product->is_convolution()) return results_of(node);
        const auto adapter = std::ranges::find(adapters, matrix_of(*product, products, weights),
                                               [](const Adapter& x) { return x.layer.matrix; });
        if (adapter == adapters.end()) return results_of(node);
        return std::vector{adapted({node, product->side}, *adapter)};
      });
}

}  // namespace

void keep_adaptable(std::vector<LinearLayer>& layers, const Model& model,
                    std::vector<std::string>& notes) {
  for (const LinearLayer& layer : layers) {
    if (is_float(layer.dtype)) continue;
    fail(
        "layer \"{}\" cannot have an adapter: node \"{}\" multiplies activations that are rounded "
        "to integers, and no gradient passes through that; use the model in floats, or one in "
        "which only the weights are quantized",
        layer.module, layer.labels.front());
  }
  if (!model.state().source || std::ranges::all_of(layers, &LinearLayer::owns_weight)) return;
  const onnx::GraphEditor file(*model.state().source);
  std::erase_if(layers, [&](const LinearLayer& layer) {
    if (layer.owns_weight || can_hold_adapter(file, layer)) return false;
    notes.push_back(fmt::format(
        "layer \"{}\" gets no adapter: its weight is quantized, computed or shared, so that none "
        "can be merged in, and nothing can be added to the product inside node \"{}\"",
        layer.module, layer.labels.front()));
    return true;
  });
}

std::vector<Weight> factors_of(const Adapters& adapters) {
  std::vector<Weight> factors;
  for (const Adapter& adapter : adapters) factors.insert(factors.end(), {adapter.a, adapter.b});
  return factors;
}

Adapters fresh_adapters(const std::vector<LinearLayer>& layers, const std::vector<Weight>& weights,
                        const TrainOptions& options) {
  UniqueNames names;
  for (const Weight& weight : weights) names.take(weight.name);
  const std::int64_t rank = options.lora.value();
  if (rank > highest_rank)
    fail("the adapters' rank is {}, but must be at most {}", rank, highest_rank);
  Adapters adapters;
  for (const LinearLayer& layer : layers) {
    const auto factor = [&](char letter, const Array& value) {
      const Provenance provenance = {layer.labels, Provenance::Kind::parameter};
      return Weight{names.take(name_of_factor(layer.module, letter)), value,
                    static_cast<int>(layer.labels.size()), true, provenance};
    };
    const DType dtype = widened(layer.dtype);
    const std::int64_t inputs = layer.matrix.inputs;
    Array zeros = Array::allocate(dtype, {layer.matrix.outputs, rank});
    std::memset(zeros.data(), 0, zeros.bytes());
    adapters.push_back(
        {layer,
         factor('A', kaiming_uniform(dtype, {rank, inputs}, inputs, options.seed, layer.module)),
         factor('B', zeros), options.lora_alpha.value_or(static_cast<double>(rank))});
  }
  return adapters;
}

Adapters take_tuned(Adapters adapters, NamedArrays& tuned) {
  for (Adapter& adapter : adapters) {
    for (Weight* factor : {&adapter.a, &adapter.b}) {
      const auto found = std::ranges::find(tuned, factor->name, &NamedArrays::value_type::first);
      factor->value = found->second;
      tuned.erase(found);
    }
  }
  return adapters;
}

ir::Function apply(const Model& model, const Adapters& adapters, std::vector<Value> parameters,
                   const driver::WeightValues& weights, const std::vector<Value>& inputs) {
  // The graph may be imported anew for these inputs, so the adapters come after.
  ir::Function plain = driver::apply(model, std::move(parameters), weights, inputs);
  if (adapters.empty()) return plain;
  Model::State state = {.graph = with_adapters(plain, driver::weights_of(model), adapters)};
  state.weights = factors_of(adapters);
  return driver::apply(Model(std::make_shared<const Model::State>(std::move(state))),
                       plain.parameters(), weights, plain.parameters());
}

plait_file::Contents with_adapter_nodes(plait_file::Contents contents, const Adapters& adapters) {
  if (adapters.empty()) return contents;
  contents.function =
      with_adapters(contents.unfolded.value_or(contents.function), contents.weights, adapters);
  contents.unfolded.reset();
  for (const Weight& factor : factors_of(adapters)) {
    contents.weights.push_back(factor);
    contents.parameter_count += factor.value.size();
  }
  return contents;
}

void save_adapters(const std::filesystem::path& path, const Adapters& adapters) {
  Safetensors file = {.metadata = {{"format", "pt"}}};
  for (const Adapter& adapter : adapters) {
    file.metadata["r"] = std::to_string(adapter.rank());
    file.metadata["lora_alpha"] = fmt::format("{}", adapter.alpha);
    const std::string module = "base_model.model." + adapter.layer.module;
    file.arrays.emplace_back(name_of_factor(module, 'A'), adapter.a.value);
    file.arrays.emplace_back(name_of_factor(module, 'B'), adapter.b.value);
  }
  write_safetensors(path, file);
}

}  // namespace plait::adapt
