#pragma once

// Low-rank adapters (LoRA), as in PEFT. A layer keeps its matrix, and learns two thin ones:
//
//     x @ w   becomes   x @ w + (x @ a.T * (alpha / rank)) @ b.T
//
// No step forms `b @ a`, so a quantized `w` stays as it is stored.

#include <plait/train.hpp>

#include <filesystem>
#include <vector>

#include "driver/weights/weights.hpp"
#include "nn/adapt/linear_layers.hpp"

namespace plait::adapt {

struct Adapter {
  LinearLayer layer;
  /// [rank, inputs] and [outputs, rank], in f32 or, for a layer in f64, in that. Their names are
  /// new to the model.
  Weight a;
  Weight b;
  double alpha = 1;

  [[nodiscard]] std::int64_t rank() const { return a.value.shape().front(); }
  [[nodiscard]] double scale() const { return alpha / static_cast<double>(rank()); }
};
using Adapters = std::vector<Adapter>;

/// Drops the layers for whose adapters the model's file has no place, with a note that says so.
/// Throws `Error` for one that multiplies integers.
void keep_adaptable(std::vector<LinearLayer>& layers, const Model& model,
                    std::vector<std::string>& notes);

/// One for each of `layers`, which changes nothing yet. `weights` are the model's.
Adapters fresh_adapters(const std::vector<LinearLayer>& layers, const std::vector<Weight>& weights,
                        const TrainOptions& options);

/// A and then B of each.
std::vector<Weight> factors_of(const Adapters& adapters);

/// `adapters` with the values that `tuned` has for them, which are taken out of it.
Adapters take_tuned(Adapters adapters, NamedArrays& tuned);

/// `driver::apply`, for the model with `adapters`. `weights` has their values too.
ir::Function apply(const Model& model, const Adapters& adapters, std::vector<ir::Value> parameters,
                   const driver::WeightValues& weights, const std::vector<ir::Value>& inputs);

/// The contents of a .plait file in which `adapters` are nodes and weights of their own.
plait_file::Contents with_adapter_nodes(plait_file::Contents contents, const Adapters& adapters);

/// As safetensors, with PEFT's names.
void save_adapters(const std::filesystem::path& path, const Adapters& adapters);

}  // namespace plait::adapt
