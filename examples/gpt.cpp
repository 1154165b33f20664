// A character-level GPT: learns to continue any text file, a byte at a time, and then writes.

#include <fmt/format.h>
#include <plait/plait.hpp>

#include <algorithm>
#include <fstream>
#include <iterator>
#include <random>
#include <set>

using namespace plait;

namespace {

const Axis batch{"batch"}, place{"place"}, slot{"slot"}, letter{"letter"};
const Axis embed{"embed"}, hidden{"hidden"};

constexpr int context = 64;
constexpr int width = 128;
constexpr int heads = 4;
constexpr int batch_size = 12;

struct Block {
  nn::LayerNorm first_norm{embed(width)};
  nn::LayerNorm second_norm{embed(width)};
  nn::MultiHeadAttention attend;
  nn::Linear up;
  nn::Linear down;
  PLAIT_FIELDS(first_norm, second_norm, attend, up, down)

  explicit Block(const Tensor& key)
      : attend(derive_key(key, 0), embed(width), heads),
        up(derive_key(key, 1), embed(width), hidden(4 * width)),
        down(derive_key(key, 2), hidden(4 * width), embed(width)) {}

  Tensor operator()(const Tensor& x) const {
    const Tensor mixed = x + attend(first_norm(x), place, {.causal = true});
    return mixed + down(gelu(up(second_norm(mixed))));
  }
};

struct Gpt {
  nn::Embedding letters;
  nn::Embedding places;
  std::vector<Block> blocks;
  nn::LayerNorm norm{embed(width)};
  nn::Linear head;
  PLAIT_FIELDS(letters, places, blocks, norm, head)

  Gpt(const Tensor& key, std::size_t alphabet, int layers)
      : letters(derive_key(key, 0), letter(alphabet), embed(width)),
        places(derive_key(key, 1), slot(context), embed(width)),
        head(derive_key(key, 2), embed(width), letter(alphabet)) {
    for (int i = 0; i < layers; ++i) blocks.emplace_back(derive_key(key, 3 + i));
  }

  /// At each place, a score for each letter that may come next.
  Tensor operator()(const Tensor& tokens) const {
    Tensor x = letters(tokens) + places(iota(place(tokens.extent(place))));
    for (const Block& block : blocks) x = block(x);
    return head(norm(x));
  }
};

/// Each letter of a passage but the first is predicted from those before it.
Tensor loss_of(const Gpt& gpt, const Tensor& passages) {
  const Tensor next = slice(passages, place, 1, context + 1);
  return mean(sparse_cross_entropy(gpt(slice(passages, place, 0, context)), next, letter));
}

Gpt fit(const Gpt& gpt, const std::vector<int>& text, int steps) {
  const nn::AdamW adamw;
  const nn::Decay decay = {.peak = 3e-3, .last = 3e-4, .warmup = steps / 20, .steps = steps};
  const auto step = jit([&](const nn::TrainState<Gpt>& old, const Tensor& passages) {
    const auto [loss, gradients] = value_and_grad(loss_of)(old.parameters, passages);
    const Tensor rate = cosine_decay(old.steps, decay);
    return std::pair(update(adamw, old, nn::clip_norm(gradients, 1), rate), loss);
  });

  nn::TrainState<Gpt> state = make_train_state(adamw, gpt);
  std::mt19937_64 random(1);
  for (int i = 1; i <= steps; ++i) {
    std::vector<int> passages;
    for (int passage = 0; passage < batch_size; ++passage) {
      const int* start = &text[random() % (text.size() - context)];
      passages.insert(passages.end(), start, start + context + 1);
    }
    auto [next, loss] =
        step(std::move(state), Tensor::from(passages, {batch(batch_size), place(context + 1)}));
    state = std::move(next);
    if (i == 1 || i == steps || i % 100 == 0) {
      fmt::print("Step {}: loss {:.3f}\n", i, loss.item<float>());
    }
  }
  return state.parameters;
}

/// With Gumbel noise on the scores, the highest is a fair draw from their softmax.
Tensor draw_next(const Gpt& gpt, const Tensor& tokens, const Tensor& key) {
  constexpr double temperature = 0.8;
  const Tensor scores = gather(gpt(tokens), -1, place) / temperature;
  return argmax(scores - log(-log(uniform(key, scores.shape()))), letter);
}

void write_sample(const Gpt& gpt, const std::string& alphabet, int first, int length) {
  const auto draw = jit(draw_next, {.dynamic = {place}});  // One program for every length.
  std::vector<int> recent = {first};
  for (int i = 0; i < length; ++i) {
    fmt::print("{}", alphabet[recent.back()]);
    const Tensor next = draw(gpt, Tensor::from(recent, {place(recent.size())}), random_key(i));
    recent.push_back(static_cast<int>(next.item<std::int64_t>()));
    if (recent.size() > context) recent.erase(recent.begin());
  }
  fmt::print("\n");
}

}  // namespace

int main(int argc, char** argv) try {
  const int steps = argc > 2 ? std::atoi(argv[2]) : 2000;
  const int layers = argc > 3 ? std::atoi(argv[3]) : 4;
  if (argc < 2 || argc > 4 || steps < 1 || layers < 1) {
    fmt::print(stderr, "usage: gpt TEXT_FILE [STEPS [LAYERS]]\n");
    return 2;
  }
  std::ifstream file(argv[1], std::ios::binary);
  if (!file) throw Error(fmt::format("cannot read {}", argv[1]));
  const std::string bytes(std::istreambuf_iterator<char>(file), {});
  if (bytes.size() <= context) throw Error(fmt::format("the text must exceed {} bytes", context));

  const std::set<char> distinct(bytes.begin(), bytes.end());
  const std::string alphabet(distinct.begin(), distinct.end());
  std::vector<int> text(bytes.size());
  std::ranges::transform(bytes, text.begin(), [&](char byte) { return alphabet.find(byte); });

  const Gpt gpt = fit(Gpt(random_key(1), alphabet.size(), layers), text, steps);
  fmt::print("\n");
  write_sample(gpt, alphabet, text.front(), 500);
} catch (const std::exception& error) {
  fmt::print(stderr, "gpt: {}\n", error.what());
  return 1;
}
