#pragma once

#include <plait/train.hpp>

#include <string>
#include <vector>

#include "ir/node.hpp"

namespace plait::training {

using Examples = TrainOptions::Examples;

/// What a run has decided by itself, a line each.
using Notes = std::vector<std::string>;
/// Unless it is there already.
void add_note(Notes& notes, std::string note);

/// Those of each of the model's inputs, and then that of the labels.
using Shapes = std::vector<std::vector<std::int64_t>>;
Shapes shapes_of(const std::vector<Array>& arrays);

/// What decides which arrays a run takes, and whether they fit.
struct Intake {
  Model model;
  /// Empty for a language model's next tokens.
  std::string label;
  TrainOptions::Loss loss = TrainOptions::Loss::cross_entropy;
  std::int64_t batch = 1;
  /// The ranks that share out each batch.
  int shares = 1;
};

/// `options.label`, but empty if that is the default and `examples` are for a language model.
/// Throws `Error` if a model without labels cannot learn its next tokens.
std::string label_of(const Model& model, const Examples& examples, const TrainOptions& options,
                     Notes& notes);

/// The arrays that the run needs. The others are not read, and are empty.
NamedArrays read_examples(const std::filesystem::path& path, const Intake& intake, Notes& notes);

/// The array for each of the model's inputs, then the labels. An input that is made up may have a
/// single row for all examples. Throws `Error` unless every batch fits the model's inputs.
std::vector<Array> checked_examples(const NamedArrays& data, const Intake& intake, Notes& notes);

/// A parameter for each of the model's inputs, for `count` examples of those shapes.
std::vector<ir::Value> input_parameters(const Model& model, const Shapes& shapes,
                                        const ir::Expr& count);

/// `model`; or, if it has no single graph, its graph for examples of those shapes. The first axis
/// stays free if it can, and is otherwise `count`.
Model with_graph_for(const Model& model, const Shapes& shapes, std::int64_t count);

}  // namespace plait::training
