#pragma once

#include <plait/model.hpp>

#include <set>
#include <string>
#include <vector>

#include "formats/weight.hpp"

namespace plait::driver {

/// What a model's graph does with one weight. Nodes are given by their labels.
struct WeightUses {
  /// The nodes that read it, and those that follow until it meets the data.
  std::set<std::string> readers;
  /// The nodes that read it as the factor of an attention's scores, queries or keys.
  std::set<std::string> scalers;
  /// Whether it is an operand of a product, or a table of rows.
  bool is_matrix = false;
  bool is_subtracted = false;
  /// Whether it enters, element by element, into what a softmax takes.
  bool reaches_softmax = false;
  /// Whether a batch norm in training mode keeps a running statistic in it.
  bool is_statistic = false;
  /// Whether that happens in a branch or a loop.
  bool is_nested_statistic = false;
  /// Whether its readers may be different layers, whose weights an exporter has merged. They are
  /// not if a program has traced them, or if something is computed from the weight alone.
  bool may_be_merged = true;
};

/// One for each of `weights`, which are the model's.
std::vector<WeightUses> find_weight_uses(const Model& model, const std::vector<Weight>& weights);

}  // namespace plait::driver
