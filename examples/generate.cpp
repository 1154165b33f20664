// Generation with a key/value cache, as one loop in one compiled program. The weights are random,
// so the tokens mean nothing; but they must be those that the whole prefix gives without a cache.

#include <fmt/ranges.h>
#include <plait/plait.hpp>

#include <array>

using namespace plait;

namespace {

const Axis place{"place"}, slot{"slot"}, word{"word"}, embed{"embed"};

constexpr int words = 50;
constexpr int width = 32;
constexpr int layers = 2;
constexpr int longest = 40;
constexpr int end_word = 0;

/// The keys and the values of the places that a block has seen. At first there are none.
struct Cache {
  Tensor keys;
  Tensor values;
  PLAIT_FIELDS(keys, values)

  Cache() : keys(zeros({place(0), embed(width)})), values(keys) {}
};

struct Block {
  nn::Linear query, key, value;

  explicit Block(const Tensor& seed)
      : query(derive_key(seed, 0), embed(width), embed(width)),
        key(derive_key(seed, 1), embed(width), embed(width)),
        value(derive_key(seed, 2), embed(width), embed(width)) {}

  Tensor operator()(const Tensor& x, Cache& cache) const {
    cache.keys = concat({cache.keys, key(x)}, place);
    cache.values = concat({cache.values, value(x)}, place);
    const Tensor recalled = attention(query(x), cache.keys, cache.values, place, place, embed,
                                      {.causal = true, .scale = 1});
    return layer_norm(x + 4 * recalled, embed);
  }
};

struct State {
  Tensor tokens;
  std::array<Cache, layers> caches = {};
  PLAIT_FIELDS(tokens, caches)
};

struct Decoder {
  nn::Embedding meanings{random_key(0), word(words), embed(width)};
  nn::Embedding places{random_key(1), slot(longest), embed(width)};
  std::array<Block, layers> blocks{Block(random_key(2)), Block(random_key(3))};
  nn::Linear head{random_key(4), embed(width), word(words)};

  /// Reads the tokens that are not yet in the caches, and appends the likeliest next one.
  State operator()(State state) const {
    const Size seen = state.caches[0].keys.extent(place);
    const Tensor fresh = slice(state.tokens, place, seen, state.tokens.extent(place));
    Tensor x = meanings(fresh) + places(iota(place(fresh.extent(place))) + seen);
    for (int i = 0; i < layers; ++i) x = blocks[i](x, state.caches[i]);
    const Tensor next = argmax(head(gather(x, -1, place)), word);
    state.tokens = concat({state.tokens, broadcast(next, {place(1)})}, place);
    return state;
  }
};

State start_from(const Tensor& prompt) { return {prompt}; }

Tensor goes_on(const State& state) {
  return (gather(state.tokens, -1, place) != end_word) & (state.tokens.extent(place) < longest);
}

}  // namespace

int main() {
  const Decoder decoder;
  const auto generate = jit(
      [&](const Tensor& prompt) { return while_loop(goes_on, decoder, start_from(prompt)).tokens; },
      {.dynamic = {place}});
  const auto recompute =
      jit([&](const Tensor& prefix) { return decoder(start_from(prefix)).tokens; },
          {.dynamic = {place}});

  for (const std::vector<std::int64_t>& words_given :
       {std::vector<std::int64_t>{7}, {3, 1, 4, 1}}) {
    Tensor tokens = Tensor::from(words_given, {place(words_given.size())});
    fmt::print("With a cache: {}\n", generate(tokens).to_vector<std::int64_t>());
    while (tokens.to_vector<std::int64_t>().back() != end_word && tokens.extent(place) != longest) {
      tokens = recompute(tokens);
    }
    fmt::print("Recomputed:   {}\n", tokens.to_vector<std::int64_t>());
  }
}
