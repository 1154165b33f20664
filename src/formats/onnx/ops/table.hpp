#pragma once

// The ops that the importer knows. Each family's file ends with its rows of the table; a new op is
// a builder and a row there.

#include <string_view>
#include <variant>
#include <vector>

#include "formats/onnx/call.hpp"

namespace plait::onnx {

/// Builds an op's outputs from primitives, in every opset. It may give more than the node wants.
using Builder = std::variant<Value (*)(Call&), Values (*)(Call&), Items (*)(Call&)>;

/// Domains, as `NodeProto` spells them.
inline constexpr std::string_view default_domain;
inline constexpr std::string_view microsoft_domain = "com.microsoft";

struct OpRow {
  std::string_view name;
  Builder builder;
  std::string_view domain = default_domain;
};
using OpRows = std::vector<OpRow>;

OpRows activation_ops();
OpRows arithmetic_ops();
OpRows attention_ops();
OpRows contraction_ops();
OpRows control_ops();
OpRows elimination_ops();
OpRows expert_ops();
OpRows fused_attention_ops();
OpRows fused_ops();
OpRows convolution_ops();
OpRows generator_ops();
OpRows indexing_ops();
OpRows integer_product_ops();
OpRows legacy_ops();
OpRows linear_attention_ops();
OpRows loss_ops();
OpRows normalization_ops();
OpRows pooling_ops();
OpRows bit_packing_ops();
OpRows block_weight_ops();
OpRows quantization_ops();
OpRows quantized_layer_ops();
OpRows random_ops();
OpRows recurrent_ops();
OpRows reduction_ops();
OpRows region_ops();
OpRows reshaping_ops();
OpRows resizing_ops();
OpRows sampling_ops();
OpRows selection_ops();
OpRows sequence_ops();
OpRows signal_ops();
OpRows slicing_ops();
OpRows text_ops();

struct OpFamily {
  /// A heading for the list of supported ops.
  std::string_view title;
  OpRows rows;
};

/// The whole table.
const std::vector<OpFamily>& op_families();

/// Null if the op is not supported.
const Builder* find_builder(std::string_view domain, std::string_view op_type);

Items build(const Builder& builder, Call& call);

}  // namespace plait::onnx
