#pragma once

// The networks of trained_networks.py, layer for layer. Each gives logits along `category`.

#include <plait/plait.hpp>

#include <cstdint>
#include <utility>
#include <vector>

namespace networks {

using namespace plait;

constexpr Axis batch{"batch"}, category{"category"}, feature{"feature"}, hidden{"hidden"};
constexpr Axis height{"height"}, width{"width"}, channel{"channel"};
constexpr Axis position{"position"}, token{"token"};

/// Inputs and labels.
using LabelledBatch = std::pair<Tensor, Tensor>;

inline Tensor new_key() {
  static std::uint64_t seed = 0;
  return random_key(seed++);
}

inline Tensor random_integers(const Shape& shape, int end) {
  return cast(uniform(new_key(), shape) * end, DType::i64);
}

struct Mlp {
  nn::Linear first{new_key(), feature(784), hidden(256)};
  nn::Linear second{new_key(), hidden(256), feature(256)};
  nn::Linear head{new_key(), feature(256), category(10)};
  PLAIT_FIELDS(first, second, head)

  Tensor operator()(const Tensor& x) const { return head(relu(second(relu(first(x))))); }

  static LabelledBatch examples() {
    return {normal(new_key(), {batch(128), feature(784)}), random_integers({batch(128)}, 10)};
  }
};

struct Cnn {
  nn::Conv first{new_key(), {height(3), width(3)}, channel(1), feature(32), {.padding = 1}};
  nn::Conv second{new_key(), {height(3), width(3)}, feature(32), channel(64), {.padding = 1}};
  nn::Linear dense{new_key(), feature(7 * 7 * 64), hidden(128)};
  nn::Linear head{new_key(), hidden(128), category(10)};
  PLAIT_FIELDS(first, second, dense, head)

  Tensor operator()(Tensor x) const {
    x = max_pool(relu(first(x)), {height, width}, {.kernel = 2});
    x = max_pool(relu(second(x)), {height, width}, {.kernel = 2});
    return head(relu(dense(merge(x, {height, width, channel}, feature))));
  }

  static LabelledBatch examples() {
    return {normal(new_key(), {batch(64), height(28), width(28), channel(1)}),
            random_integers({batch(64)}, 10)};
  }
};

struct Block {
  nn::LayerNorm attention_norm{feature(128)};
  nn::MultiHeadAttention attend{new_key(), feature(128), 4};
  nn::LayerNorm mlp_norm{feature(128)};
  nn::Linear up{new_key(), feature(128), hidden(512)};
  nn::Linear down{new_key(), hidden(512), feature(128)};
  PLAIT_FIELDS(attention_norm, attend, mlp_norm, up, down)

  Tensor operator()(Tensor x) const {
    x = x + attend(attention_norm(x), position, {.causal = true});
    return x + down(gelu(up(mlp_norm(x))));
  }
};

struct Gpt {
  nn::Embedding tokens{new_key(), token(65), feature(128)};
  Tensor positions = normal(new_key(), {position(64), feature(128)});
  std::vector<Block> blocks = std::vector<Block>(4);
  nn::LayerNorm norm{feature(128)};
  nn::Linear head{new_key(), feature(128), category(65)};
  PLAIT_FIELDS(tokens, positions, blocks, norm, head)

  Tensor operator()(const Tensor& text) const {
    Tensor x = tokens(text) + positions;
    for (const Block& block : blocks) x = block(x);
    return head(norm(x));
  }

  static LabelledBatch examples() {
    const Shape shape = {batch(12), position(64)};
    return {random_integers(shape, 65), random_integers(shape, 65)};
  }
};

}  // namespace networks
