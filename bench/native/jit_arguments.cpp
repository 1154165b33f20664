// Decoding under jit, with the weights captured and with them as arguments, on one thread. The
// decoder has SmolLM2-135M's layers and widths, and random weights.

#include <plait/plait.hpp>

#include <algorithm>
#include <cstdio>
#include <vector>

#include "stopwatch.hpp"

namespace {

using namespace plait;

const Axis place{"place"}, word{"word"}, embed{"embed"}, inner{"inner"}, head{"head"},
    width{"width"};

constexpr int layers = 30;
constexpr int heads = 9;
constexpr int head_width = 64;
constexpr int features = heads * head_width;
constexpr int inner_features = 1536;
constexpr int words = 49152;

constexpr int turns = 7;
constexpr int tokens_per_turn = 16;

struct Cache {
  Tensor keys = zeros({head(heads), place(0), width(head_width)});
  Tensor values = keys;
  PLAIT_FIELDS(keys, values)
};

struct Block {
  nn::RMSNorm before_attention{embed(features)}, before_mlp{embed(features)};
  nn::Linear query, key, value, output, gate, up, down;
  PLAIT_FIELDS(before_attention, before_mlp, query, key, value, output, gate, up, down)

  Block() = default;
  explicit Block(const Tensor& seed) {
    int count = 0;
    const auto linear = [&](const Dim& from, const Dim& to) {
      return nn::Linear(derive_key(seed, count++), from, to, nn::Bias::no);
    };
    for (auto* layer : {&query, &key, &value, &output})
      *layer = linear(embed(features), embed(features));
    for (auto* layer : {&gate, &up}) *layer = linear(embed(features), inner(inner_features));
    down = linear(inner(inner_features), embed(features));
  }

  Tensor operator()(Tensor x, Cache& cache) const {
    const auto by_head = [](const Tensor& y) {
      return positional(split(y, embed, {head(heads), width(head_width)}), {head, place, width});
    };
    const auto project = [&](const nn::Linear& layer, const Tensor& y) {
      return named(by_head(layer(y)), {head, place, width});
    };
    const Tensor normal = before_attention(x);
    cache.keys = concat({cache.keys, project(key, normal)}, place);
    cache.values = concat({cache.values, project(value, normal)}, place);
    const Tensor recalled =
        attention(project(query, normal), cache.keys, cache.values, place, place, width);
    x = x + output(merge(recalled, {head, width}, embed));
    const Tensor hidden = before_mlp(x);
    const Tensor opened = gate(hidden);
    return x + down(opened * sigmoid(opened) * up(hidden));
  }
};

struct State {
  std::vector<Cache> caches = std::vector<Cache>(layers);
  Tensor token = Tensor::from<std::int64_t>({1}, {});
  PLAIT_FIELDS(caches, token)
};

struct Decoder {
  nn::Embedding meanings;
  std::vector<Block> blocks;
  PLAIT_FIELDS(meanings, blocks)
};

Decoder random_decoder() {
  Decoder decoder = {nn::Embedding(random_key(0), word(words), embed(features)), {}};
  for (int i = 1; i <= layers; ++i) evaluate(flatten(decoder.blocks.emplace_back(random_key(i))));
  evaluate({decoder.meanings.weight});
  return decoder;
}

State next_token(State state, const Decoder& decoder) {
  Tensor x = decoder.meanings(broadcast(state.token, {place(1)}));
  for (int i = 0; i < layers; ++i) x = decoder.blocks[i](x, state.caches[i]);
  state.token = argmax(contract(sum(x, place), decoder.meanings.weight, {embed}), word);
  return state;
}

/// Adds the tokens a second of one turn to `speeds`, and gives its last token.
std::int64_t decode(const auto& step, std::vector<double>& speeds) {
  State state;
  const double time = milliseconds([&] {
    for (int i = 0; i < tokens_per_turn; ++i) state = step(std::move(state));
  });
  speeds.push_back(1e3 * tokens_per_turn / time);
  return state.token.item<std::int64_t>();
}

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

}  // namespace

int main() {
  set_tensor_options({.threads = 1});
  const Decoder decoder = random_decoder();
  const auto captured =
      jit([&](State state) { return next_token(std::move(state), decoder); }, {.dynamic = {place}});
  const auto general = jit(next_token, {.dynamic = {place}});
  const auto passed = [&](State&& state) { return general(std::move(state), decoder); };

  // The first turn compiles, and the median leaves it out.
  std::vector<double> captured_speeds;
  std::vector<double> passed_speeds;
  for (int turn = 0; turn < turns; ++turn) {
    if (decode(captured, captured_speeds) == decode(passed, passed_speeds)) continue;
    std::puts("the two ways give different tokens");
    return 1;
  }
  std::printf(
      "decoding under jit: %.1f tokens a second with captured weights, %.1f with %zu as arguments "
      "(%.3f)\n",
      median(captured_speeds), median(passed_speeds), flatten(decoder).size(),
      median(passed_speeds) / median(captured_speeds));
}
