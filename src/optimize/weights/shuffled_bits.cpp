#include "optimize/weights/shuffled_bits.hpp"

#include <algorithm>
#include <array>

#include "ir/build.hpp"

namespace plait::optimize {
namespace {

using ir::Value;

constexpr int bytes_in_a_word = 4;
constexpr int bits_in_a_word = 32;
/// More nodes than any format's formula has, were none of them shared.
constexpr int most_traced_nodes = 1024;

/// One bit of a word: a bit of the bytes or else 0, perhaps inverted.
struct TracedBit {
  static constexpr int none = -1;

  int source = none;
  bool is_inverted = false;
};
using TracedWord = std::array<TracedBit, bits_in_a_word>;

std::optional<std::uint32_t> repeated_constant(const Value& x) {
  if (is_view(x.node->op())) return repeated_constant(x.operand(0));
  const auto* op = x.as<ir::Constant>();
  if (op == nullptr || op->value.size() != 1) return std::nullopt;
  return static_cast<std::uint32_t>(element(op->value, 0).bits());
}

/// Absent if the result depends on two bits of the bytes.
std::optional<TracedBit> combine_bits(BinaryOp op, TracedBit a, TracedBit b) {
  if (b.source != TracedBit::none) std::swap(a, b);
  if (b.source != TracedBit::none) return std::nullopt;
  if (op == BinaryOp::bit_and) return b.is_inverted ? a : b;
  if (op == BinaryOp::bit_or) return b.is_inverted ? b : a;
  if (op == BinaryOp::bit_xor) return TracedBit{a.source, a.is_inverted != b.is_inverted};
  return std::nullopt;
}

class BitTracer {
 public:
  std::optional<TracedWord> trace(const Value& x) {
    if (x.dtype() != DType::u32 || ++traced_ > most_traced_nodes) return std::nullopt;
    if (const std::optional<std::uint32_t> constant = repeated_constant(x)) {
      TracedWord word;
      for (int i = 0; i < bits_in_a_word; ++i) word[i].is_inverted = (*constant >> i & 1) != 0;
      return word;
    }
    if (x.as<ir::Cast>() != nullptr) return trace_byte(x.operand(0));
    const auto* op = x.as<ir::Binary>();
    std::optional<TracedWord> word = op != nullptr ? trace(x.operand(0)) : std::nullopt;
    if (!word) return std::nullopt;
    if (op->kind == BinaryOp::shift_left || op->kind == BinaryOp::shift_right) {
      return shifted(*word, op->kind, repeated_constant(x.operand(1)).value_or(bits_in_a_word));
    }
    const std::optional<TracedWord> other = trace(x.operand(1));
    if (!other) return std::nullopt;
    for (int i = 0; i < bits_in_a_word; ++i) {
      const std::optional<TracedBit> bit = combine_bits(op->kind, (*word)[i], (*other)[i]);
      if (!bit) return std::nullopt;
      (*word)[i] = *bit;
    }
    return word;
  }

  /// Known once a byte has been met.
  std::optional<Value> bytes;
  int axis = 0;

 private:
  static std::optional<TracedWord> shifted(const TracedWord& word, BinaryOp op, std::uint32_t by) {
    if (by >= bits_in_a_word) return std::nullopt;
    TracedWord result;
    if (op == BinaryOp::shift_left) {
      std::copy(word.begin(), word.end() - by, result.begin() + by);
    } else {
      std::copy(word.begin() + by, word.end(), result.begin());
    }
    return result;
  }

  /// `x` must be every fourth byte along one axis, and all of the other axes.
  std::optional<TracedWord> trace_byte(const Value& x) {
    const auto* op = x.as<ir::Slice>();
    if (op == nullptr || x.dtype() != DType::u8) return std::nullopt;
    const Value& whole = x.operand(0);
    if (!bytes) {
      bytes = whole;
      axis = static_cast<int>(std::ranges::find(op->steps, bytes_in_a_word) - op->steps.begin());
    }
    if (whole != *bytes || axis == x.rank()) return std::nullopt;
    for (int i = 0; i < x.rank(); ++i) {
      const int step = i == axis ? bytes_in_a_word : 1;
      if (op->steps[i] != step || x.shape()[i] * step != whole.shape()[i]) return std::nullopt;
    }
    const std::int64_t which = op->starts[axis].constant().value_or(-1);
    if (which < 0 || which >= bytes_in_a_word) return std::nullopt;
    TracedWord word;
    for (int i = 0; i < 8; ++i) word[i].source = 8 * static_cast<int>(which) + i;
    return word;
  }

  int traced_ = 0;
};

}  // namespace

std::optional<ShuffledBits> as_shuffled_bits(const Value& words) {
  BitTracer tracer;
  const std::optional<TracedWord> word = tracer.trace(words);
  if (!word || !tracer.bytes) return std::nullopt;
  ShuffledBits shuffle = {*tracer.bytes, tracer.axis, std::vector(bits_in_a_word, TracedBit::none)};
  for (int place = 0; place < bits_in_a_word; ++place) {
    const auto [source, is_inverted] = (*word)[place];
    if (source != TracedBit::none) shuffle.places[source] = place;
    if (is_inverted) shuffle.flipped |= std::uint32_t{1} << place;
  }
  if (std::ranges::count(shuffle.places, TracedBit::none) > 0) return std::nullopt;
  return shuffle;
}

}  // namespace plait::optimize
