#include "bench/inputs.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <plait/error.hpp>

#include <algorithm>
#include <bit>
#include <random>
#include <set>

#include "text.hpp"

namespace plait::cli {
namespace {

template <class T, class Generate>
void generate(Array& array, Generate next) {
  std::generate_n(static_cast<T*>(array.data()), array.size(), next);
}

template <class T>
void fill(Array& array, T value) {
  std::fill_n(static_cast<T*>(array.data()), array.size(), value);
}

void fill_input(Array& array, std::uint8_t integer, std::minstd_rand& engine) {
  // The floor keeps f16 values normal: their bits are then an f32's, shifted and biased anew.
  std::uniform_real_distribution<float> uniform(1.0F / 1024, 1.0F);
  const auto real = [&] { return uniform(engine); };
  const auto bf16 = [&] { return std::bit_cast<std::uint32_t>(real()) >> 16; };
  const auto f16 = [&] {
    return (std::bit_cast<std::uint32_t>(real()) >> 13) - ((127 - 15) << 10);
  };

  switch (array.dtype()) {
    case DType::boolean:
    case DType::i8:
    case DType::u8: return fill<std::uint8_t>(array, integer);
    case DType::i16:
    case DType::u16: return fill<std::uint16_t>(array, integer);
    case DType::i32:
    case DType::u32: return fill<std::uint32_t>(array, integer);
    case DType::i64:
    case DType::u64: return fill<std::uint64_t>(array, integer);
    case DType::f16: return generate<std::uint16_t>(array, f16);
    case DType::bf16: return generate<std::uint16_t>(array, bf16);
    case DType::f32: return generate<float>(array, real);
    case DType::f64: return generate<double>(array, real);
  }
}

std::vector<Array> inputs_with(std::uint8_t integer, const std::vector<Port>& ports,
                               const Dims& dims) {
  std::minstd_rand engine;
  std::vector<Array> inputs;
  for (const Port& port : ports) {
    std::vector<std::int64_t> shape;
    shape.reserve(port.shape.size());
    for (const Extent& extent : port.shape) {
      shape.push_back(extent.size ? *extent.size : dims.at(extent.text));
    }
    fill_input(inputs.emplace_back(Array::allocate(port.dtype, shape)), integer, engine);
  }
  return inputs;
}

std::set<std::string> symbols_of(const std::vector<Port>& ports) {
  std::set<std::string> symbols;
  for (const Port& port : ports) {
    for (const Extent& extent : port.shape) {
      if (!extent.size) symbols.insert(extent.text);
    }
  }
  return symbols;
}

}  // namespace

Dims complete_dims(const std::vector<Port>& inputs, const Dims& given) {
  const std::set<std::string> symbols = symbols_of(inputs);
  for (const auto& [name, size] : given) {
    if (symbols.contains(name)) continue;
    const std::string known =
        symbols.empty() ? "none" : fmt::format("\"{}\"", fmt::join(symbols, "\", \""));
    throw Error(fmt::format("--dim: the inputs have no symbol \"{}\"; they have {}", name, known));
  }

  Dims dims = given;
  for (const std::string& symbol : symbols) {
    if (dims.emplace(symbol, 1).second) {
      print_message(fmt::format("note: no --dim gives \"{}\", so it is 1", symbol));
    }
  }
  return dims;
}

std::vector<Array> make_inputs(const Executable& model, const Dims& dims) {
  std::string first_refusal;
  for (const std::uint8_t integer : {1, 0}) {
    std::vector<Array> inputs = inputs_with(integer, model.inputs(), dims);
    try {
      std::ignore = model.run(inputs);
      return inputs;
    } catch (const Error& error) {
      if (first_refusal.empty()) first_refusal = error.what();
    }
  }
  throw Error("the model does not run on made-up inputs: " + first_refusal);
}

}  // namespace plait::cli
