#include "formats/onnx/proto/tensor.hpp"

#include <plait/model.hpp>

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cstring>

#include "base/error.hpp"
#include "base/text.hpp"
#include "formats/held_pages.hpp"
#include "formats/onnx/errors.hpp"
#include "ir/build.hpp"
#include "ops/quantization.hpp"

namespace plait::onnx {
namespace {

static_assert(std::endian::native == std::endian::little, "weights are used as they are stored");

struct DataType {
  std::string_view name;
  std::optional<DType> dtype;
};

/// In the order of ONNX's numbers.
constexpr std::array<DataType, 29> data_types = {{
    {"undefined"},
    {"float", DType::f32},
    {"uint8", DType::u8},
    {"int8", DType::i8},
    {"uint16", DType::u16},
    {"int16", DType::i16},
    {"int32", DType::i32},
    {"int64", DType::i64},
    {"string"},
    {"bool", DType::boolean},
    {"float16", DType::f16},
    {"double", DType::f64},
    {"uint32", DType::u32},
    {"uint64", DType::u64},
    {"complex64"},
    {"complex128"},
    {"bfloat16", DType::bf16},
    {"float8e4m3fn"},
    {"float8e4m3fnuz"},
    {"float8e5m2"},
    {"float8e5m2fnuz"},
    {"uint4"},
    {"int4"},
    {"float4e2m1"},
    {"float8e8m0"},
    {"uint2"},
    {"int2"},
    {"float6e2m3"},
    {"float6e3m2"},
}};

constexpr std::int64_t uint4_number = 21;
constexpr std::int64_t int4_number = 22;

/// `wanted` has the tensor's dtype and shape, and no elements yet.
void require_bytes(const Array& wanted, std::size_t stored) {
  if (stored == wanted.bytes()) return;
  fail("it has {} bytes of data, but {}{} needs {}", stored, to_string(wanted.dtype()),
       bracketed(wanted.shape()), wanted.bytes());
}

std::string_view external_entry(const TensorProto& tensor, std::string_view key) {
  const auto entry = tensor.external_data.find(key);
  return entry == tensor.external_data.end() ? "" : entry->second;
}

std::size_t external_number(const TensorProto& tensor, std::string_view key) {
  const std::string_view text = external_entry(tensor, key);
  std::size_t number = 0;
  if (text.empty()) return number;
  const char* last = std::to_address(text.end());
  const auto [end, error] = std::from_chars(std::to_address(text.begin()), last, number);
  if (error != std::errc() || end != last) fail("its external data has the {} \"{}\"", key, text);
  return number;
}

Array from_external(const TensorProto& tensor, const Array& wanted, ExternalData& external) {
  const std::string_view location = external_entry(tensor, "location");
  const MappedFile& file = external.open(location);
  const std::size_t offset = external_number(tensor, "offset");
  if (const std::size_t length = external_number(tensor, "length")) require_bytes(wanted, length);
  if (offset > file.bytes.size() || wanted.bytes() > file.bytes.size() - offset) {
    fail("its external data \"{}\" is truncated: {} bytes are needed at offset {}, but it has {}",
         location, wanted.bytes(), offset, file.bytes.size());
  }
  return view_of_part(wanted, file.bytes.data() + offset, file.owner);
}

Array from_pieces(const TensorProto& tensor, const Array& wanted, const Storage& storage) {
  std::size_t stored = 0;
  for (const std::string_view piece : tensor.pieces) stored += piece.size();
  require_bytes(wanted, stored);
  if (tensor.pieces.size() == 1) {
    return view_of_part(wanted, tensor.pieces[0].data(), storage.owner);
  }
  Array array = Array::allocate(wanted.dtype(), wanted.shape());
  char* next = static_cast<char*>(array.data());
  for (const std::string_view piece : tensor.pieces) next = std::ranges::copy(piece, next).out;
  return array;
}

/// f16 and bf16 are stored as the integers that their bits spell.
Array from_integers(const TensorProto& tensor, const Array& wanted) {
  const DType dtype = wanted.dtype();
  if (dtype == DType::f32 || dtype == DType::f64) {
    fail("it is of type {}, but its elements are stored as integers", to_string(dtype));
  }
  const std::size_t width = byte_size(dtype);
  require_bytes(wanted, tensor.integers.size() * width);
  Array array = Array::allocate(dtype, wanted.shape());
  char* next = static_cast<char*>(array.data());
  for (const std::int64_t value : tensor.integers) {
    std::memcpy(next, &value, width);
    next += width;
  }
  return array;
}

/// A file may spell true with any nonzero byte; kernels rely on 1.
Array with_plain_bools(const Array& array) {
  Array plain = array.copy();
  for (auto& byte : std::span(static_cast<std::uint8_t*>(plain.data()), plain.bytes())) {
    byte = std::min<std::uint8_t>(byte, 1);
  }
  return plain;
}

Array read_elements(const TensorProto& tensor, const Array& wanted, Storage& storage) {
  if (tensor.is_external) return from_external(tensor, wanted, storage.external);
  return tensor.integers.empty() ? from_pieces(tensor, wanted, storage)
                                 : from_integers(tensor, wanted);
}

/// Throws if an extent is negative, or the count overflows.
std::int64_t element_count(const TensorProto& tensor) {
  return Array::view(DType::u8, tensor.dims, nullptr).size();
}

}  // namespace

DType to_dtype(std::int64_t data_type) {
  if (data_type < 0 || data_type >= std::ssize(data_types)) {
    throw Unsupported(fmt::format("the element type {} is not supported", data_type));
  }
  const auto& [name, dtype] = data_types[data_type];
  if (nibble_dtype(data_type)) {
    throw Unsupported(fmt::format(
        "the element type {} is supported only for weights and as QuantizeLinear's result", name));
  }
  if (!dtype) throw Unsupported(fmt::format("the element type {} is not supported", name));
  return *dtype;
}

std::optional<DType> nibble_dtype(std::int64_t data_type) {
  if (data_type == uint4_number) return DType::u8;
  if (data_type == int4_number) return DType::i8;
  return std::nullopt;
}

Array to_array(const TensorProto& tensor, Storage& storage) {
  const Array wanted = Array::view(to_dtype(tensor.data_type), tensor.dims, nullptr);
  const Array array = read_elements(tensor, wanted, storage);
  return array.dtype() == DType::boolean ? with_plain_bools(array) : array;
}

Array stored_array(const TensorProto& tensor, Storage& storage) {
  if (!nibble_dtype(tensor.data_type)) return to_array(tensor, storage);
  const std::int64_t count = element_count(tensor);
  return read_elements(tensor, Array::view(DType::u8, {count - count / 2}, nullptr), storage);
}

ir::Value to_value(const TensorProto& tensor, Storage& storage) {
  return to_value(tensor, ir::constant(stored_array(tensor, storage)));
}

ir::Value to_value(const TensorProto& tensor, const ir::Value& stored) {
  const std::optional<DType> dtype = nibble_dtype(tensor.data_type);
  if (!dtype) return stored;
  const ir::Value nibbles = slice(ops::unpack_nibbles(stored, *dtype), 0, 0, element_count(tensor));
  return reshape(nibbles, ir::to_shape(tensor.dims));
}

}  // namespace plait::onnx

plait::Array plait::load_onnx_tensor(const std::filesystem::path& path) {
  const MappedFile file = map_file(path);
  try {
    onnx::Storage storage{file.owner, onnx::ExternalData(path)};
    return onnx::to_array(onnx::parse_tensor(file.bytes), storage).copy();
  } catch (const Error& error) {
    fail("{}: {}", path.string(), error.what());
  }
}
