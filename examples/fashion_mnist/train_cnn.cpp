// Trains a convolutional network on Fashion-MNIST, saves it, loads it again and uses it.

#include <fmt/format.h>
#include <plait/plait.hpp>

#include <algorithm>
#include <numeric>
#include <random>
#include <span>

#include "dataset.hpp"

using namespace plait;

namespace {

const Axis batch{"batch"}, height{"height"}, width{"width"}, channel{"channel"};
const Axis hidden{"hidden"}, garment{"garment"};

constexpr std::int64_t batch_size = 64;

struct Cnn {
  nn::Conv first;
  nn::Conv second;
  nn::Linear dense;
  nn::Linear head;
  PLAIT_FIELDS(first, second, dense, head)

  explicit Cnn(const Tensor& key)
      : first(derive_key(key, 0), {height(3), width(3)}, channel(1), channel(32), {.padding = 1}),
        second(derive_key(key, 1), {height(3), width(3)}, channel(32), channel(64), {.padding = 1}),
        dense(derive_key(key, 2), hidden(7 * 7 * 64), hidden(128)),
        head(derive_key(key, 3), hidden(128), garment(garments.size())) {}

  /// A score for each garment.
  Tensor operator()(const Tensor& images) const {
    Tensor x = broadcast((images - 0.286) / 0.353, {channel(1)});  // The data's mean and deviation.
    x = max_pool(relu(first(x)), {height, width}, {.kernel = 2});
    x = max_pool(relu(second(x)), {height, width}, {.kernel = 2});
    return head(relu(dense(merge(x, {height, width, channel}, hidden))));
  }
};

Tensor loss_of(const Cnn& cnn, const Tensor& images, const Tensor& labels) {
  return mean(sparse_cross_entropy(cnn(images), labels, garment), batch);
}

/// The images and the labels of the chosen examples.
std::pair<Tensor, Tensor> take(const Dataset& data, std::span<const std::int64_t> chosen) {
  std::vector<float> images;
  std::vector<int> labels;
  for (const std::int64_t example : chosen) {
    const auto image = std::span(data.images).subspan(example * pixels, pixels);
    images.insert(images.end(), image.begin(), image.end());
    labels.push_back(data.labels[example]);
  }
  return {Tensor::from(images, {batch(chosen.size()), height(side), width(side)}),
          Tensor::from(labels, {batch(chosen.size())})};
}

std::vector<std::int64_t> count_from(std::int64_t first, std::int64_t count) {
  std::vector<std::int64_t> numbers(count);
  std::iota(numbers.begin(), numbers.end(), first);
  return numbers;
}

/// The likeliest garment for each image.
std::vector<std::int64_t> predict(const Cnn& cnn, const Dataset& data) {
  static const auto likeliest =
      jit([](const Cnn& net, const Tensor& images) { return argmax(net(images), garment); },
          {.dynamic = {batch}});
  std::vector<std::int64_t> predictions;
  for (std::int64_t first = 0; first < data.size(); first += batch_size) {
    const auto chosen = count_from(first, std::min(batch_size, data.size() - first));
    const auto some = likeliest(cnn, take(data, chosen).first).to_vector<std::int64_t>();
    predictions.insert(predictions.end(), some.begin(), some.end());
  }
  return predictions;
}

Cnn fit(const Dataset& data, const Dataset& test, int epochs, std::int64_t batches) {
  // Forward, backward and update are one program, which writes the new state over the old.
  const nn::Adam adam = {.rate = 1e-3};
  const auto step = jit([&](const nn::TrainState<Cnn>& old, const Tensor& x, const Tensor& y) {
    const auto [loss, gradients] = value_and_grad(loss_of)(old.parameters, x, y);
    return std::pair(update(adam, old, gradients), loss);
  });

  nn::TrainState<Cnn> state = make_train_state(adam, Cnn(random_key(1)));
  std::vector<std::int64_t> order = count_from(0, data.size());
  std::mt19937 random(1);
  for (int epoch = 1; epoch <= epochs; ++epoch) {
    std::ranges::shuffle(order, random);
    double total = 0;
    for (std::int64_t i = 0; i < batches; ++i) {
      const auto [x, y] = take(data, std::span(order).subspan(i * batch_size, batch_size));
      auto [next, loss] = step(std::move(state), x, y);
      state = std::move(next);
      total += loss.item<float>();
      if (i % 10 == 0) fmt::print(stderr, "batch {} of {}\r", i + 1, batches);
    }
    fmt::print("Epoch {}: loss {:.3f}, test accuracy {:.2f}%\n", epoch, total / batches,
               test.accuracy(predict(state.parameters, test)));
  }
  return state.parameters;
}

}  // namespace

int main(int argc, char** argv) try {
  const int epochs = argc > 2 ? std::atoi(argv[2]) : 3;
  const std::int64_t most_batches = argc > 3 ? std::atoi(argv[3]) : 1'000'000;
  if (argc < 2 || argc > 5 || epochs < 1 || most_batches < 1) {
    fmt::print(stderr, "usage: train_cnn OUT.safetensors [EPOCHS [BATCHES_EACH [DATA_FOLDER]]]\n");
    return 2;
  }
  const Dataset data(argc > 4 ? argv[4] : default_folder(), "train");
  const Dataset test(argc > 4 ? argv[4] : default_folder(), "t10k");
  const std::int64_t batches = std::min(most_batches, data.size() / batch_size);
  fmt::print("Training a convolutional network on {} images.\n", batches * batch_size);
  save_safetensors(argv[1], fit(data, test, epochs, batches));

  const Cnn loaded = load_safetensors(argv[1], Cnn(random_key(0)));
  const std::vector<std::int64_t> predictions = predict(loaded, test);
  fmt::print("Saved to {} and loaded again: {:.2f}%\n\n", argv[1], test.accuracy(predictions));
  test.draw(predictions);
} catch (const std::exception& error) {
  fmt::print(stderr, "train_cnn: {}\n", error.what());
  return 1;
}
