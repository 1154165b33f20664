#pragma once

// Fashion-MNIST: small gray pictures of ten kinds of garment.

#include <fmt/format.h>

#include <array>
#include <cstdlib>
#include <string>
#include <string_view>

#include "idx.hpp"

inline constexpr std::int64_t side = 28;
inline constexpr std::int64_t pixels = side * side;
inline constexpr std::array garments = {"T-shirt", "trousers", "pullover", "dress", "coat",
                                        "sandal",  "shirt",    "sneaker",  "bag",   "ankle boot"};

/// `$FASHION_MNIST`, or else where Debian's package dataset-fashion-mnist puts the files.
inline const char* default_folder() {
  const char* folder = std::getenv("FASHION_MNIST");
  return folder != nullptr ? folder : "/usr/share/datasets/fashion-mnist";
}

struct Dataset {
  /// Brightness, from 0 to 1.
  std::vector<float> images;
  std::vector<std::uint8_t> labels;

  /// `part` is "train" or "t10k".
  Dataset(const std::filesystem::path& folder, const std::string& part)
      : labels(read_idx(folder / (part + "-labels-idx1-ubyte.gz"))) {
    const std::vector<std::uint8_t> bytes = read_idx(folder / (part + "-images-idx3-ubyte.gz"));
    if (bytes.size() != labels.size() * pixels) {
      throw std::runtime_error("the images in " + folder.string() + " do not match the labels");
    }
    images.reserve(bytes.size());
    for (const float byte : bytes) images.push_back(byte / 255);
  }

  [[nodiscard]] std::int64_t size() const { return std::ssize(labels); }

  /// How many of a hundred predictions, for the first so many images, are right.
  [[nodiscard]] double accuracy(const std::vector<std::int64_t>& predictions) const {
    double right = 0;
    for (std::size_t i = 0; i < predictions.size(); ++i) right += predictions[i] == labels.at(i);
    return 100 * right / static_cast<double>(predictions.size());
  }

  /// Draws the first images side by side, at half size, each above its prediction.
  void draw(const std::vector<std::int64_t>& predictions) const {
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
};
