#pragma once

// The tests of this folder run the reference's C++ samples as they are written. Each supplies what
// its page leaves out; this is what several pages do.

#include <gmock/gmock.h>
#include <plait/plait.hpp>

#include <cmath>
#include <fstream>
#include <iostream>

#include "support/temporary_folder.hpp"

// A sample names its results for the reader, and may reuse a name from the text around it.
#pragma GCC diagnostic ignored "-Wshadow"
#pragma GCC diagnostic ignored "-Wunused-but-set-variable"
#pragma GCC diagnostic ignored "-Wunused-parameter"
#pragma GCC diagnostic ignored "-Wunused-variable"

namespace plait::manual {

using testing::ElementsAre;
using testing::FloatNear;

inline constexpr Axis batch{"batch"}, channel{"channel"}, column{"column"}, day{"day"},
    digit{"digit"}, embed{"embed"}, feature{"feature"}, height{"height"}, hidden{"hidden"},
    memory{"memory"}, pixel{"pixel"}, row{"row"}, time{"time"}, width{"width"};

struct Net {
  nn::Linear body, head;
  nn::BatchNorm norm;
  PLAIT_FIELDS(body, head, norm)
};

/// Each test runs in an empty folder.
struct Manual : testing::Test {
  void SetUp() override { std::filesystem::current_path(folder / ""); }
  void TearDown() override { std::filesystem::current_path(start); }

  static Tensor number(float value) { return Tensor::from<float>({value}, {}); }
  static float value_of(const Tensor& scalar) { return scalar.to_vector<float>().front(); }
  [[nodiscard]] Tensor noise(const Shape& shape) const { return normal(key, shape); }

  /// A .plait file under any name: ONNX cannot hold every op, and `load` goes by the contents.
  static void provide(const char* name, const Model& model) {
    save("provided.plait", model);
    std::filesystem::rename("provided.plait", name);
  }

  static Tensor loss_of(const Net& given, const Tensor& images, const Tensor& classes) {
    return mean(sparse_cross_entropy(given.head(relu(given.body(images))), classes, digit),
                {batch});
  }

  std::filesystem::path start = std::filesystem::current_path();
  TemporaryFolder folder;
  Tensor key = random_key(1);
  Net net = {{key, pixel(6), hidden(5)}, {key, hidden(5), digit(3)}, nn::BatchNorm(hidden(5))};
  Tensor x = noise({batch(4), pixel(6)});
  Tensor y = Tensor::from<std::int64_t>({0, 1, 2, 1}, {batch(4)});
  std::vector<std::pair<Tensor, Tensor>> batches = {{x, y}, {x, y}};
};

}  // namespace plait::manual
