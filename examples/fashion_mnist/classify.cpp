// Compiles a small convolutional network, and classifies the Fashion-MNIST test images with it.

#include <fmt/format.h>
#include <plait/plait.hpp>

#include <algorithm>
#include <chrono>

#include "dataset.hpp"

namespace {

using Clock = std::chrono::steady_clock;

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

/// The likeliest garment for each image. One compiled model serves every batch size.
std::vector<std::int64_t> classify(const plait::Executable& model, const std::vector<float>& images,
                                   std::int64_t batch_size) {
  const std::int64_t count = std::ssize(images) / pixels;
  std::vector<std::int64_t> predictions;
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

void demonstrate(const std::filesystem::path& model_file, const std::filesystem::path& data) {
  const Dataset test(data, "t10k");

  const Clock::time_point before_compile = Clock::now();
  const plait::Executable model = plait::compile(plait::load(model_file));
  fmt::print("Compiled {} to native code in {:.0f} ms.\n\n", model_file.filename().string(),
             seconds_since(before_compile) * 1e3);

  const std::vector<std::int64_t> predictions = classify(model, test.images, 64);
  test.draw(predictions);
  fmt::print("Accuracy on {} test images: {:.2f}%\n", test.size(), test.accuracy(predictions));

  for (const std::int64_t batch_size : {1, 64}) {
    const Clock::time_point start = Clock::now();
    classify(model, test.images, batch_size);
    fmt::print("Batches of {:2}: {:.0f} images a second\n", batch_size,
               static_cast<double>(test.size()) / seconds_since(start));
  }
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 2 || argc > 3) {
    fmt::print(stderr, "usage: classify MODEL.onnx [FASHION_MNIST_FOLDER]\n");
    return 2;
  }
  try {
    demonstrate(argv[1], argc == 3 ? argv[2] : default_folder());
  } catch (const std::exception& error) {
    fmt::print(stderr, "classify: {}\n", error.what());
    return 1;
  }
}
