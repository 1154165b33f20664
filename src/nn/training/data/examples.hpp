#pragma once

#include <plait/train.hpp>

#include <string>
#include <vector>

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
/// single row for all examples, which is empty if it `is_computed`. Throws `Error` unless every
/// batch fits the model's inputs.
std::vector<Array> checked_examples(const NamedArrays& data, const Intake& intake, Notes& notes);

}  // namespace plait::training
