#pragma once

// A file stores learned weights and constants alike, and has lost which weights were one. These
// rules, which docs/reference/training.md states, tell them apart by their values and their uses.

#include <plait/model.hpp>

#include <optional>
#include <string>
#include <vector>

#include "driver/weights/weight_uses.hpp"
#include "ir/node.hpp"

namespace plait::driver {

/// Makes a matrix follow an earlier one, as a language model's head does its embedding.
struct Tie {
  /// A position among the weights.
  std::size_t leader = 0;
  bool is_transposed = false;

  [[nodiscard]] ir::Value follow(const ir::Value& leading) const;
  [[nodiscard]] Array follow(const Array& leading) const;
};

struct WeightRole {
  Weight weight;
  WeightUses uses;
  /// What kind of constant a trainable weight seems to be; empty if it is learned.
  std::string constant;
  std::optional<Tie> tie;

  /// Whether an optimizer changes it by default, and not by way of another weight.
  [[nodiscard]] bool is_learned() const { return weight.is_trainable && constant.empty() && !tie; }
  /// The paths of the nodes that read it.
  [[nodiscard]] std::vector<std::string> readers() const;
};

/// One for each of `weights_of(model)`.
std::vector<WeightRole> roles_of(const Model& model);

/// `model`, whose weights have `roles` from now on, whatever their values suggest. Only a tie ends,
/// if its two matrices differ.
Model keeping_roles(const Model& model, const std::vector<WeightRole>& roles);

}  // namespace plait::driver
