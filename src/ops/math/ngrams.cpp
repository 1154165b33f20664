// Each gram of the text is looked up in a hash table of the pool's, which is made as the op is.

#include "ops/math/ngrams.hpp"

#include <algorithm>
#include <bit>
#include <ranges>

#include "ops/formula.hpp"

namespace plait::ops {
namespace {

/// The table has at least this many homes for each gram. More would shorten its probes.
constexpr std::size_t homes_per_gram = 8;
/// 2^64 over the golden ratio.
constexpr std::uint64_t hash_multiplier = 0x9e3779b97f4a7c15;

/// Open addressing with linear probing, which goes on beyond the last home.
struct GramTable {
  GramTable(std::span<const std::int64_t> pool, std::size_t size)
      : shift(std::countl_zero(pool.size() / size * homes_per_gram - 1)) {
    constexpr std::int64_t empty = -1;
    const auto gram_at = [&](std::size_t number) { return pool.subspan(number * size, size); };
    const std::size_t homes = std::size_t{1} << (64 - shift);
    slots.assign(homes + pool.size() / size, empty);
    for (std::size_t number = 0; number < pool.size() / size; ++number) {
      std::uint64_t hash = 0;
      for (const std::int64_t token : gram_at(number)) hash = (hash + token) * hash_multiplier;
      const std::size_t home = hash >> shift;
      std::size_t slot = home;
      while (slots[slot] != empty && !std::ranges::equal(gram_at(slots[slot]), gram_at(number))) {
        ++slot;
      }
      if (slots[slot] == empty) slots[slot] = static_cast<std::int64_t>(number);
      firsts.push_back(slots[slot]);
      probes = std::max(probes, slot - home + 1);
    }
    slots.resize(homes + probes - 1);
    std::ranges::replace(slots, empty, firsts.front());
  }

  /// Takes a hash to its home.
  int shift;
  /// The number of a gram in the pool. Empty slots have any.
  std::vector<std::int64_t> slots;
  /// For each gram, the first that is equal to it.
  std::vector<std::int64_t> firsts;
  /// No gram is as far as this from its home.
  std::size_t probes = 1;
};

Value home_of(const Values& tokens, int shift) {
  const Value multiplier = constant(Scalar::from_bits(DType::u64, hash_multiplier));
  Value hash = like(multiplier, 0);
  for (const Value& token : tokens) hash = (hash + bitcast(token, DType::u64)) * multiplier;
  return bitcast(binary(BinaryOp::shift_right, hash, like(hash, shift)), DType::i64);
}

}  // namespace

Value count_ngrams(const Value& tokens, std::span<const std::int64_t> pool, std::int64_t size,
                   const Expr& max_skip) {
  const GramTable table(pool, size);
  const Expr grams = std::ssize(table.firsts);
  const Value known = reshape(list_constant(std::vector(pool.begin(), pool.end())), {grams, size});

  // The axes are [row, probe, gap, start].
  const Expr& length = tokens.shape()[1];
  const Expr gaps = size == 1 ? 1 : min(max_skip, length) + 1;
  const Value start = along(iota(length), 2, 3);
  const Value gap = along(iota(gaps) + 1, 1, 3);
  const Value end = from_extent(length);
  Values text;
  for (std::int64_t i = 0; i < size; ++i) {
    text.push_back(take(tokens, min(start + gap * static_cast<double>(i), end - 1), 1));
  }
  const Value probe = along(iota(static_cast<std::int64_t>(table.probes)), 0, 3);
  const Value tried = take(list_constant(table.slots), home_of(text, table.shift) + probe, 0);
  Value matches = start + gap * static_cast<double>(size - 1) < end;
  for (std::int64_t i = 0; i < size; ++i) {
    matches = matches & equal(text[i], take(at(known, 1, i), tried, 0));
  }

  // What matches no gram is counted in a column of its own.
  const Value found = reduce(BinaryOp::min, select(matches, tried, from_extent(grams)), {1});
  const Shape listed = {tokens.shape()[0], gaps * length};
  const Value counts =
      make(Scatter{1}, {zeros({DType::i64, {listed[0], grams + 1}}), reshape(found, listed),
                        broadcast_to(from_extent(1), listed)});
  const bool repeats_grams =
      !std::ranges::equal(table.firsts, std::views::iota(std::int64_t{0}, grams.offset()));
  return cast(
      repeats_grams ? take(counts, list_constant(table.firsts), 1) : slice(counts, 1, 0, grams),
      DType::f32);
}

}  // namespace plait::ops
