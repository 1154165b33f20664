// Compiles a small convolutional network, and classifies the Fashion-MNIST test images with it.

#include <fmt/core.h>
#include <plait/plait.hpp>

#include <algorithm>
#include <array>
#include <chrono>

#include "idx.hpp"

namespace {

using Clock = std::chrono::steady_clock;

constexpr std::int64_t side = 28;
constexpr std::int64_t pixels = side * side;
constexpr std::array garments = {"T-shirt", "trousers", "pullover", "dress", "coat",
                                 "sandal",  "shirt",    "sneaker",  "bag",   "ankle boot"};

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

/// The likeliest garment for each image. One compiled model serves every batch size.
std::vector<std::size_t> classify(const plait::Executable& model, const std::vector<float>& images,
                                  std::int64_t batch_size) {
  const std::int64_t count = std::ssize(images) / pixels;
  std::vector<std::size_t> predictions;
  for (std::int64_t first = 0; first < count; first += batch_size) {
    const std::int64_t batch = std::min(batch_size, count - first);
    const plait::Array input =
        plait::Array::view(plait::DType::f32, {batch, 1, side, side}, &images[first * pixels]);
    const std::vector<float> logits = model.run({input}).front().to_vector<float>();
    for (auto row = logits.begin(); row != logits.end(); row += garments.size()) {
      predictions.push_back(std::max_element(row, row + garments.size()) - row);
    }
  }
  return predictions;
}

/// Draws the first images side by side, at half size, each above its prediction.
void draw(const std::vector<float>& images, const std::vector<std::size_t>& predictions,
          const std::vector<std::uint8_t>& labels) {
  constexpr std::string_view shades = " .:-=+*#%@";
  constexpr int shown = 5;
  for (int y = 0; y < side; y += 3) {
    for (int image = 0; image < shown; ++image) {
      for (int x = 0; x < side; x += 2) {
        const float brightness = images.at(image * pixels + y * side + x);
        fmt::print("{}", shades[static_cast<std::size_t>(brightness * (shades.size() - 1))]);
      }
      fmt::print("  ");
    }
    fmt::print("\n");
  }
  for (int i = 0; i < shown; ++i) fmt::print("{:<16}", garments.at(predictions.at(i)));
  fmt::print("predicted\n");
  for (int i = 0; i < shown; ++i) fmt::print("{:<16}", garments.at(labels.at(i)));
  fmt::print("true\n\n");
}

void demonstrate(const std::filesystem::path& model_file, const std::filesystem::path& data) {
  const std::vector<std::uint8_t> labels = read_idx(data / "t10k-labels-idx1-ubyte.gz");
  std::vector<float> images;
  for (const float pixel : read_idx(data / "t10k-images-idx3-ubyte.gz")) {
    images.push_back(pixel / 255);
  }

  const Clock::time_point before_compile = Clock::now();
  const plait::Executable model = plait::compile(plait::load(model_file));
  fmt::print("Compiled {} to native code in {:.0f} ms.\n\n", model_file.filename().string(),
             seconds_since(before_compile) * 1e3);

  const std::vector<std::size_t> predictions = classify(model, images, 64);
  draw(images, predictions, labels);

  const auto count = static_cast<double>(labels.size());
  double right = 0;
  for (std::size_t i = 0; i < labels.size(); ++i) right += predictions.at(i) == labels[i] ? 1 : 0;
  fmt::print("Accuracy on {} test images: {:.2f}%\n", labels.size(), 100 * right / count);

  for (const std::int64_t batch_size : {1, 64}) {
    const Clock::time_point start = Clock::now();
    classify(model, images, batch_size);
    fmt::print("Batches of {:2}: {:.0f} images a second\n", batch_size,
               count / seconds_since(start));
  }
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 2 || argc > 3) {
    fmt::print(stderr, "usage: classify MODEL.onnx [FASHION_MNIST_FOLDER]\n");
    return 2;
  }
  try {
    demonstrate(argv[1], argc == 3 ? argv[2] : "/usr/share/datasets/fashion-mnist");
  } catch (const std::exception& error) {
    fmt::print(stderr, "classify: {}\n", error.what());
    return 1;
  }
}
