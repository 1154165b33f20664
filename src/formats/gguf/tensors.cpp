#include "formats/gguf/tensors.hpp"

#include <algorithm>
#include <array>
#include <cstring>

#include "base/error.hpp"
#include "base/text.hpp"
#include "formats/gguf/blocks.hpp"
#include "ir/build.hpp"
#include "ir/decomposable/dequantize.hpp"
#include "runtime/cores.hpp"
#include "runtime/thread_pool.hpp"

namespace plait::gguf {
namespace {

constexpr auto type_table = std::to_array<TensorType>({
    {0, "F32", 1, 4, DType::f32},
    {1, "F16", 1, 2, DType::f16},
    {30, "BF16", 1, 2, DType::bf16},
    {8, "Q8_0", 32, 34, DType::f16, "i8", read_q8_0},
    {2, "Q4_0", 32, 18, DType::f16, "u4", read_q4_0},
    {3, "Q4_1", 32, 20, DType::f16, "u4_offset", read_q4_1},
    {6, "Q5_0", 32, 22, DType::f16, "u5", read_q5_0},
    {7, "Q5_1", 32, 24, DType::f16, "u5_offset", read_q5_1},
    {12, "Q4_K", 256, 144, DType::f16, "u4_offset", read_q4_k, 32},
    {13, "Q5_K", 256, 176, DType::f16, "u5_offset", read_q5_k, 32},
    {14, "Q6_K", 256, 210, DType::f16, "u6", read_q6_k, 16, DType::i8},
    {28, "F64", 1, 8, DType::f64},
    {24, "I8", 1, 1, DType::i8},
    {25, "I16", 1, 2, DType::i16},
    {26, "I32", 1, 4, DType::i32},
    {27, "I64", 1, 8, DType::i64},
});

/// These are refused by name.
constexpr auto other_types = std::to_array<std::pair<std::uint32_t, std::string_view>>({
    {9, "Q8_1"},
    {10, "Q2_K"},
    {11, "Q3_K"},
    {15, "Q8_K"},
    {16, "IQ2_XXS"},
    {17, "IQ2_XS"},
    {18, "IQ3_XXS"},
    {19, "IQ1_S"},
    {20, "IQ4_NL"},
    {21, "IQ3_S"},
    {22, "IQ2_S"},
    {23, "IQ4_XS"},
    {29, "IQ1_M"},
    {34, "TQ1_0"},
    {35, "TQ2_0"},
    {39, "MXFP4"},
    {40, "NVFP4"},
    {41, "Q1_0"},
});

/// Some hundred microseconds of work.
constexpr std::int64_t bytes_per_task = 256 << 10;

/// The split codes of one group, as ir/decomposable/weight_format.hpp lays them out.
template <int high_bits>
void store_split_group(const std::uint8_t* __restrict codes, std::uint8_t* __restrict bytes) {
  constexpr int count = 32 / high_bits;
  for (int i = 0; i < 4; ++i) {
    for (int word = 0; word < count / 8; ++word) {
      bytes[4 * word + i] =
          static_cast<std::uint8_t>((codes[8 * word + i] & 15) | codes[8 * word + 4 + i] << 4);
    }
    int high = 0;
    for (int field = 0; field < count / 4; ++field) {
      high |= codes[4 * field + i] >> 4 << field * high_bits;
    }
    bytes[count / 2 + i] = static_cast<std::uint8_t>(high);
  }
}

/// `count` codes of `bits`, from a byte each.
void store_codes(int bits, const std::uint8_t* __restrict codes, int count,
                 std::uint8_t* __restrict bytes) {
  if (bits == 4) {
    for (std::ptrdiff_t i = 0; i < count / 2; ++i) {
      bytes[i] = static_cast<std::uint8_t>(codes[2 * i] | codes[2 * i + 1] << 4);
    }
  } else if (bits == 5) {
    for (int i = 0; i < count; i += 32) store_split_group<1>(codes + i, bytes + i * bits / 8);
  } else if (bits == 6) {
    for (int i = 0; i < count; i += 16) store_split_group<2>(codes + i, bytes + i * bits / 8);
  } else {
    std::copy_n(codes, count, bytes);
  }
}

/// The parts of a quantized tensor, as they are filled: the codes; then for the scales, and for any
/// offsets, those of the blocks and any factors.
class Parts {
 public:
  explicit Parts(const StoredTensor& tensor)
      : type_(*tensor.type),
        format_(*ir::find_weight_format(type_.format)),
        factors_(type_.weights_per_factor > 0 ? type_.elements / type_.weights_per_factor : 0) {
    const auto add = [&](DType dtype, int for_each_block) {
      std::vector<std::int64_t> shape = tensor.shape;
      shape.back() = shape.back() / type_.elements * for_each_block;
      starts_.push_back(
          static_cast<std::uint8_t*>(arrays.emplace_back(Array::allocate(dtype, shape)).data()));
    };
    add(format_.stored_dtype(), code_bytes());
    for (int table = 0; table < (has_offsets() ? 2 : 1); ++table) {
      add(type_.dtype, 1);
      if (factors_ > 0) add(type_.factor_dtype, factors_);
    }
  }

  void store(const Block& block, std::int64_t index) const {
    auto start = starts_.begin();
    store_codes(format_.bits, block.codes.data(), type_.elements, *start++ + index * code_bytes());
    const auto store_table = [&](std::uint16_t half, const std::uint8_t* factors) {
      std::memcpy(*start++ + index * sizeof half, &half, sizeof half);
      if (factors_ > 0) std::copy_n(factors, factors_, *start++ + index * factors_);
    };
    store_table(block.scale, block.scale_factors.data());
    if (has_offsets()) store_table(block.offset, block.offset_factors.data());
  }

  std::vector<Array> arrays;

 private:
  [[nodiscard]] bool has_offsets() const { return format_.shift == ir::BlockShift::offset; }
  [[nodiscard]] int code_bytes() const { return type_.elements * format_.bits / 8; }

  const TensorType& type_;
  const ir::WeightFormat& format_;
  int factors_;
  std::vector<std::uint8_t*> starts_;
};

}  // namespace

const TensorType& tensor_type(std::uint32_t number) {
  const auto* const found = std::ranges::find(type_table, number, &TensorType::number);
  if (found != type_table.end()) return *found;
  const auto* const other =
      std::ranges::find_if(other_types, [&](const auto& row) { return row.first == number; });
  fail("its type is {}, but Plait reads only {}",
       other != other_types.end() ? std::string(other->second) : fmt::format("number {}", number),
       join(type_table, ", ", [](const TensorType& type) { return std::string(type.name); }));
}

std::vector<Array> parts_of(const StoredTensor& tensor) {
  const TensorType& type = *tensor.type;
  if (type.format.empty())
    return {Array::view(type.dtype, tensor.shape, tensor.bytes.data()).copy()};

  const Parts parts(tensor);
  const auto* bytes = reinterpret_cast<const std::uint8_t*>(tensor.bytes.data());
  const std::int64_t blocks = std::ssize(tensor.bytes) / type.bytes;
  const std::int64_t share = bytes_per_task / type.bytes;
  const std::int64_t tasks = (blocks + share - 1) / share;
  const auto sort_blocks = [&](std::int64_t task, int /*worker*/) {
    Block block = {};
    for (std::int64_t i = task * share; i < std::min((task + 1) * share, blocks); ++i) {
      type.read_block(bytes + i * type.bytes, block);
      parts.store(block, i);
    }
  };
  runtime::parallel_for(tasks, tasks > 1 ? runtime::available_cores() : 1, sort_blocks);
  return parts.arrays;
}

bool is_narrow(const TensorType& type) {
  return type.dtype == DType::f16 || type.dtype == DType::bf16;
}

ir::Value from_parts(const TensorType& type, const std::vector<ir::Value>& parts) {
  if (type.format.empty()) return is_narrow(type) ? cast(parts[0], DType::f32) : parts[0];
  const int last = parts[0].rank() - 1;
  const bool has_factors = type.weights_per_factor > 0;
  const ir::Dequantize op = {.format = std::string(type.format),
                             .length = parts[1].shape().back() * type.elements,
                             .axis = last,
                             .block = has_factors ? type.weights_per_factor : type.elements};
  if (!has_factors) return ir::make(op, parts);

  // An f16 times a factor is exact in f32.
  std::vector<ir::Value> operands = {parts[0]};
  for (std::size_t i = 1; i < parts.size(); i += 2) {
    const ir::Value& factors = parts[i + 1];
    const ir::Value of_blocks =
        repeat_blocks(parts[i], last, type.elements / op.block, factors.shape());
    operands.push_back(cast(of_blocks, DType::f32) * cast(factors, DType::f32));
  }
  return ir::make(op, operands);
}

}  // namespace plait::gguf
