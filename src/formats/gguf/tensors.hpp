#pragma once

// The tensors of a GGUF file. A quantized one is a run of blocks, each with its scales and its
// codes in an order of its own. Here those are sorted into *parts*, the arrays that `Dequantize`
// takes:
//
//     Q4_0[4096, 1024]   becomes   dequantize_weights[u4](u8[4096, 512], f16[4096, 32])

#include <plait/array.hpp>

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ir/node.hpp"

namespace plait::gguf {

struct Block;

struct TensorType {
  /// As the file has it.
  std::uint32_t number;
  std::string_view name;
  /// Of one block. A type that is not quantized has one element in each.
  int elements;
  int bytes;
  /// Of the elements, or of a quantized block's scale and offset.
  DType dtype = DType::f16;
  /// A row of ir/decomposable/weight_format.cpp; empty unless it is quantized.
  std::string_view format = {};
  void (*read_block)(const std::uint8_t* bytes, Block& block) = nullptr;
  /// If not 0, each so many weights multiply their block's scale and offset by small integers of
  /// their own, the *factors*.
  int weights_per_factor = 0;
  DType factor_dtype = DType::u8;
};

/// Throws `Error` unless Plait reads the type.
const TensorType& tensor_type(std::uint32_t number);

struct StoredTensor {
  std::string name;
  const TensorType* type = nullptr;
  /// Row-major, which is the reverse of the file's order. Its last extent is whole blocks.
  std::vector<std::int64_t> shape;
  std::span<const std::byte> bytes = {};
};

/// New arrays, which together take about as many bytes as the file's.
std::vector<Array> parts_of(const StoredTensor& tensor);

/// Whether the tensor is f32, and so wider than its parts.
bool is_narrow(const TensorType& type);

/// The tensor, from those arrays.
ir::Value from_parts(const TensorType& type, const std::vector<ir::Value>& parts);

}  // namespace plait::gguf
