#pragma once

#include <plait/executable.hpp>
#include <plait/narrow.hpp>
#include <plait/show.hpp>
#include <plait/standalone.hpp>
#include <plait/train.hpp>

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "comparison.hpp"

// The commands, a file each. They print results to standard output, and throw on failure.
namespace plait::cli {

struct RunArguments {
  std::filesystem::path model;
  /// Each is "NAME=FILE.npy" or "FILE.npz".
  std::vector<std::string> inputs;
  /// An npz archive, or an npy file for the only output. Empty to print a summary instead.
  std::filesystem::path output;
};

void run_command(const RunArguments& arguments, const CompileOptions& options);

struct CheckArguments {
  std::vector<std::filesystem::path> folders;
  Tolerance tolerance;
};

/// Reports each folder's failure itself, and goes on. True if all passed.
bool check_command(const CheckArguments& arguments, const CompileOptions& options);

struct BenchArguments {
  std::filesystem::path model;
  std::map<std::string, std::int64_t> dims;
  bool json = false;
  /// Empty for no profile.
  std::filesystem::path trace;
};

void bench_command(const BenchArguments& arguments, const CompileOptions& options);

struct ShowArguments {
  std::filesystem::path model;
  /// Without one, the text is a summary of the model, and the other formats are of its graph.
  std::optional<Stage> stage;
  Format format = Format::text;
  /// Whether the summary ends with a list of the weights.
  bool lists_weights = false;
};

void show_command(const ShowArguments& arguments, const CompileOptions& options);

/// Lists the rules instead, if `model` is empty.
void rewrites_command(const std::filesystem::path& model, const CompileOptions& options);

struct ConvertArguments {
  std::filesystem::path model;
  std::filesystem::path output;
  std::map<std::string, std::int64_t> dims;
  /// How to store the large weights.
  std::optional<WeightType> weights;
  bool int8_activations = false;
  /// As for `run`: those on which to measure the change in the outputs.
  std::vector<std::string> inputs;
};

void convert_command(const ConvertArguments& arguments, const CompileOptions& options);

struct CompileArguments {
  std::filesystem::path model;
  std::filesystem::path folder;
  std::string name = "model";
  std::map<std::string, std::int64_t> dims;
  StandaloneOptions options;
};

void compile_command(const CompileArguments& arguments, const CompileOptions& options);

void devices_command();

struct TrainArguments {
  std::filesystem::path model;
  std::vector<std::filesystem::path> data;
  std::vector<std::filesystem::path> validation;
  std::filesystem::path output;
  /// Each is empty for none.
  std::filesystem::path checkpoint;
  std::filesystem::path log;
  std::filesystem::path adapters;
  /// The steps between checkpoints; unset, they are a minute apart.
  std::optional<std::int64_t> checkpoint_every;
  TrainOptions options = {.label = ""};
};

/// Gives the signal that interrupted the run, or 0 if it finished.
int train_command(const TrainArguments& arguments, const CompileOptions& options);

}  // namespace plait::cli
