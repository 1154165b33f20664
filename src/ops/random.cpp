#include "ops/random.hpp"

#include <cmath>
#include <numbers>

#include "base/error.hpp"
#include "ir/build.hpp"
#include "ir/composite.hpp"

namespace plait::ops {
namespace {

using namespace ir;

using Words = std::array<Value, 2>;

constexpr int word_bits = 32;

Value operator^(const Value& a, const Value& b) { return binary(BinaryOp::bit_xor, a, b); }
Value operator|(const Value& a, const Value& b) { return binary(BinaryOp::bit_or, a, b); }
Value operator<<(const Value& x, int bits) {
  return binary(BinaryOp::shift_left, x, like(x, bits));
}
Value operator>>(const Value& x, int bits) {
  return binary(BinaryOp::shift_right, x, like(x, bits));
}

Words words_of(const Value& integers) {
  const Value wide = cast(integers, DType::i64);
  return {cast(wide, DType::u32), cast(wide >> word_bits, DType::u32)};
}

/// Two random words for each position of `shape`.
Words random_words(const Value& key, const Shape& shape) {
  const Expr count = product(shape);
  Words counter = words_of(reshape(iota(count), shape));
  if (position_dtype(count) == DType::i32) counter[1] = scalar(DType::u32, 0);
  return threefry(key, counter);
}

/// The leading `bits` of `word` as a fraction in [0, 1), which `dtype` must hold exactly.
Value fraction(const Value& word, int bits, DType dtype) {
  // Processors convert signed integers faster than unsigned ones.
  const Value leading = bits < word_bits ? bitcast(word >> (word_bits - bits), DType::i32) : word;
  return cast(leading, dtype) * scalar(dtype, std::ldexp(1, -bits));
}

int significand_bits(DType dtype) { return 1 - std::ilogb(traits(dtype).epsilon); }

/// A composite that makes floats of `type` from two random words each.
Value random_floats(const char* kind, const Value& key, const Type& type,
                    Value (*from_words)(const Words&, DType)) {
  if (!is_float(type.dtype)) {
    fail("{}{}: the dtype must be a float, not {}", message_prefix(OriginScope::current()), kind,
         to_string(type.dtype));
  }
  const auto trace = [&](const Values& operands) -> Values {
    return {cast(from_words(random_words(operands[0], type.shape), type.dtype), type.dtype)};
  };
  return composite(kind, {key}, trace).front();
}

/// No more bits than `dtype` holds, so that nothing rounds up to 1.
Value uniform_from(const Words& words, DType dtype) {
  const int bits = significand_bits(dtype);
  if (bits <= word_bits) return fraction(words[0] ^ words[1], bits, widened(dtype));
  const Value low = fraction(words[1], bits - word_bits, dtype);
  return fraction(words[0], word_bits, dtype) + low * like(low, std::ldexp(1, -word_bits));
}

/// The Box-Muller transform.
Value normal_from(const Words& words, DType dtype) {
  const DType wide = widened(dtype);
  const int bits = std::min(significand_bits(wide), word_bits);
  const Value positive = scalar(wide, 1) - fraction(words[0], bits, wide);
  const Value radius = unary(UnaryOp::sqrt, unary(UnaryOp::log, positive) * scalar(wide, -2));
  const Value angle = fraction(words[1], bits, wide) * scalar(wide, 2 * std::numbers::pi);
  return radius * unary(UnaryOp::cos, angle);
}

Custom call_keys_op() {
  return {.kind = "call_keys", .types = {{DType::u64, {2}}}, .domain = "plait"};
}

}  // namespace

Array random_key(std::uint64_t seed) {
  Array key = Array::allocate(DType::u32, {2});
  set_element(key, 0, Scalar::from_bits(DType::u32, seed));
  set_element(key, 1, Scalar::from_bits(DType::u32, seed >> word_bits));
  return key;
}

Value key_words(const Value& bits) {
  const Value shifts = cast(iota(2), DType::u64) * scalar(DType::u64, word_bits);
  return cast(binary(BinaryOp::shift_right, bits, shifts), DType::u32);
}

Value derive_key(const Value& key, const Value& numbers) {
  if (!is_integer(numbers.dtype())) {
    fail("{}keys are derived from integers, not from {}", message_prefix(OriginScope::current()),
         to_string(numbers.type()));
  }
  // The complement keeps these counters far from those of the key's own random numbers.
  const auto [low, high] = words_of(numbers);
  const Words words = threefry(key, {low, unary(UnaryOp::bit_not, high)});
  const int last = numbers.rank();
  return concat({unsqueeze(words[0], {last}), unsqueeze(words[1], {last})}, last);
}

Value random_bits(const Value& key, const Shape& shape) {
  const auto trace = [&](const Values& operands) -> Values {
    const Words words = random_words(operands[0], shape);
    return {words[0] ^ words[1]};
  };
  return composite("random_bits", {key}, trace).front();
}

Value uniform(const Value& key, const Type& type) {
  return random_floats("uniform", key, type, uniform_from);
}

Value normal(const Value& key, const Type& type) {
  return random_floats("normal", key, type, normal_from);
}

Value call_keys() { return make(call_keys_op()); }

bool is_call_keys(const Node& node) {
  return node.as<Custom>() != nullptr && node.operands().empty() &&
         same_op(node.op(), call_keys_op());
}

/// Threefry gives unrelated bits even for keys that differ in one bit, so a count will do.
Value key_for_this_call(const Value& key, bool has_seed) {
  return key ^ key_words(reshape(slice(call_keys(), 0, has_seed ? 0 : 1, 1), {}));
}

Words threefry(const Value& key, const Words& counter) {
  if (key.type() != Type{DType::u32, {2}}) {
    fail("{}a random key must be a u32[2], not {}", message_prefix(OriginScope::current()),
         to_string(key.type()));
  }
  constexpr std::array rotations = {13, 15, 26, 6, 17, 29, 16, 24};
  constexpr int rounds = 20;
  constexpr int rounds_per_key = 4;
  constexpr double parity = 0x1BD11BDA;
  const Value first = reshape(slice(key, 0, 0, 1), {});
  const Value second = reshape(slice(key, 0, 1, 1), {});
  const std::array keys = {first, second, first ^ second ^ like(key, parity)};

  Value a = counter[0] + keys[0];
  Value b = counter[1] + keys[1];
  for (int round = 1; round <= rounds; ++round) {
    const int rotation = rotations[(round - 1) % rotations.size()];
    a = a + b;
    b = ((b << rotation) | (b >> (word_bits - rotation))) ^ a;
    if (round % rounds_per_key != 0) continue;
    const int injection = round / rounds_per_key;
    a = a + keys[injection % keys.size()];
    b = b + (keys[(injection + 1) % keys.size()] + like(key, injection));
  }
  return {a, b};
}

}  // namespace plait::ops
