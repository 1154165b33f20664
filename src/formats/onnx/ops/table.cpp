#include "formats/onnx/ops/table.hpp"

#include <map>
#include <utility>

namespace plait::onnx {
namespace {

using BuilderIndex = std::map<std::pair<std::string_view, std::string_view>, Builder>;

BuilderIndex index_builders() {
  BuilderIndex index;
  for (const OpFamily& family : op_families()) {
    for (const OpRow& row : family.rows) index.try_emplace({row.domain, row.name}, row.builder);
  }
  return index;
}

}  // namespace

const std::vector<OpFamily>& op_families() {
  static const std::vector<OpFamily> families{
      {"Activations", activation_ops()},
      {"Arithmetic and logic", arithmetic_ops()},
      {"Attention", attention_ops()},
      {"Constants and generators", generator_ops()},
      {"Control flow", control_ops()},
      {"Convolutions", convolution_ops()},
      {"Determinants and inverses", elimination_ops()},
      {"Experimental ops of old opsets", legacy_ops()},
      {"Fused attention", fused_attention_ops()},
      {"Fused parts of transformers", fused_ops()},
      {"Indexing", indexing_ops()},
      {"Linear attention", linear_attention_ops()},
      {"Losses", loss_ops()},
      {"Mixtures of experts", expert_ops()},
      {"Normalization", normalization_ops()},
      {"Pools", pooling_ops()},
      {"Packed weights", ir::joined(bit_packing_ops(), block_weight_ops())},
      {"Products", contraction_ops()},
      {"Quantization", quantization_ops()},
      {"Quantized layers", quantized_layer_ops()},
      {"Quantized products", integer_product_ops()},
      {"Random numbers", random_ops()},
      {"Recurrent networks", recurrent_ops()},
      {"Reductions", reduction_ops()},
      {"Regions of interest", region_ops()},
      {"Reshaping", reshaping_ops()},
      {"Resizing", resizing_ops()},
      {"Sampling", sampling_ops()},
      {"Selection and sorting", selection_ops()},
      {"Sequences and optionals", sequence_ops()},
      {"Signals", signal_ops()},
      {"Slicing and joining", slicing_ops()},
      {"Text", text_ops()},
  };
  return families;
}

const Builder* find_builder(std::string_view domain, std::string_view op_type) {
  static const BuilderIndex index = index_builders();
  const auto row = index.find({domain, op_type});
  return row == index.end() ? nullptr : &row->second;
}

Items build(const Builder& builder, Call& call) {
  if (const auto* function = std::get_if<Items (*)(Call&)>(&builder)) return (*function)(call);
  if (const auto* function = std::get_if<Value (*)(Call&)>(&builder)) return {(*function)(call)};
  const Values results = std::get<Values (*)(Call&)>(builder)(call);
  return {results.begin(), results.end()};
}

}  // namespace plait::onnx
