#pragma once

#include <plait/array.hpp>
#include <plait/executable.hpp>
#include <plait/export.hpp>
#include <plait/model.hpp>

#include <cstdint>
#include <filesystem>
#include <functional>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace plait {

struct TrainOptions {
  enum class Loss : std::uint8_t { cross_entropy, mse, binary_cross_entropy };
  enum class Optimizer : std::uint8_t { sgd, adam, adamw };
  enum class Schedule : std::uint8_t { constant, linear, cosine };
  /// An array for each of the model's inputs and one of labels, with the examples along their first
  /// axis. Or the path of an npz archive of those, which is in memory only while it is in use.
  using Examples = std::variant<NamedArrays, std::filesystem::path>;

  /// The name of the array of labels. Empty for a language model, whose labels are its "input_ids",
  /// shifted by one. The default means that too, if the data have "input_ids" and no "labels".
  std::string label = "labels";
  /// Of the model's first output, and averaged. Cross-entropy skips the labels that are -100, and
  /// takes the logits from before a final softmax; the binary one, from before a final sigmoid.
  Loss loss = Loss::cross_entropy;
  Optimizer optimizer = Optimizer::adam;
  /// Unset, these are the resumed checkpoint's, and otherwise PyTorch's defaults.
  std::optional<double> learning_rate;
  std::optional<double> weight_decay;
  std::int64_t batch = 32;
  bool shuffle = true;
  /// For the order of the examples, and for random ops such as dropout.
  std::uint64_t seed = 0;
  /// Regular expressions (ECMAScript) that are searched for in a weight's name, and in the paths of
  /// the nodes that read it. It trains if `only` is found and `freeze` is not; an empty one is
  /// ignored. A mask or another constant trains only if `only` names it.
  std::string only;
  std::string freeze;
  /// A checkpoint to go on from. It must be of the same model, data, batches, loss and optimizer.
  std::filesystem::path resume;
  CompileOptions compile;
  /// Under `mpirun`, the ranks share out each batch, and sum their gradients. All must make the
  /// same calls with the same data. Rank 0 alone reads `resume` and writes files.
  /// A model that is placed on ranks takes each batch whole, whatever this says.
  bool data_parallel = false;
  /// The first output's axis of classes, for cross-entropy. A negative one counts from the end.
  /// Unset, it follows from the shapes of the output and the labels.
  std::optional<int> class_axis;

  /// What `Trainer::validate` measures the model on.
  std::vector<Examples> validation = {};
  /// The length of the run, for the schedule. `steps`, if it is set, decides.
  std::int64_t epochs = 1;
  std::optional<std::int64_t> steps = std::nullopt;
  /// The steps over which the rate rises from 0.
  std::int64_t warmup = 0;
  /// After the warmup the rate stays, or falls to 0 at the end of the run.
  Schedule schedule = Schedule::constant;
  /// Gradients whose norm, taken over all of them, exceeds this are scaled down to it.
  std::optional<double> clip = std::nullopt;
  /// The batches whose gradients make one step.
  std::int64_t accumulate = 1;

  /// Replaces the last linear layer or convolution with a fresh one of so many outputs.
  std::optional<std::int64_t> classes = std::nullopt;
  /// Trains adapters of this rank on the matrices that `only` and `freeze` leave, and a new head.
  std::optional<std::int64_t> lora = std::nullopt;
  /// Adapters are scaled by this over their rank. Unset, it is the rank.
  std::optional<double> lora_alpha = std::nullopt;
  /// The most that a step may take, in MiB; it recomputes as much as it must. Unset, it is what the
  /// machine has.
  std::optional<std::int64_t> memory = std::nullopt;
};

struct TrainedWeight {
  std::string name;
  DType dtype = DType::f32;
  std::vector<std::int64_t> shape;
  /// How often the model reads it.
  int uses = 0;
  /// The matrix that it equals or is the transpose of, and goes on being so; empty for none.
  std::string tied_to = {};
  /// Whether it is a batch norm's running statistic, which follows the batches.
  bool is_statistic = false;
  /// Without one, it never changes.
  bool has_gradient = true;
};

/// An initializer that is left alone because it looks like a constant.
struct UntrainedWeight {
  std::string name;
  DType dtype = DType::f32;
  std::vector<std::int64_t> shape;
  /// Such as "a mask".
  std::string reason;
};

/// Fine-tunes a model, a step at a time: what `plait train` does. The model itself never changes.
class PLAIT_API Trainer {
 public:
  using Examples = TrainOptions::Examples;

  /// How the model does on `TrainOptions::validation`.
  struct Validation {
    /// The mean over all labels that are not skipped.
    double loss = 0;
    /// The share of those that the model gets right. Absent for mse.
    std::optional<double> accuracy = std::nullopt;
  };

  /// `data` has an array for each of the model's inputs and one of labels, with the examples along
  /// their first axis. Throws if they do not fit the model or each other.
  Trainer(const Model& model, const NamedArrays& data, const TrainOptions& options = {});
  /// The parts of `data` may differ in their other extents, such as the length. Each batch comes
  /// from one part.
  Trainer(const Model& model, const std::vector<Examples>& data, const TrainOptions& options = {});
  Trainer(const Model& model, std::initializer_list<Examples> data,
          const TrainOptions& options = {})
      : Trainer(model, std::vector<Examples>(data), options) {}
  Trainer(Trainer&& other) noexcept;
  Trainer& operator=(Trainer&& other) noexcept;
  ~Trainer();

  [[nodiscard]] const std::vector<TrainedWeight>& weights() const;
  [[nodiscard]] const std::vector<UntrainedWeight>& constants() const;
  /// What the trainer has decided by itself, a line each, such as which head it has replaced. A
  /// step may add to them.
  [[nodiscard]] std::vector<std::string> notes() const;
  /// The last step of an epoch may have fewer examples.
  [[nodiscard]] std::int64_t steps_per_epoch() const;
  /// Those before a checkpoint count.
  [[nodiscard]] std::int64_t steps_done() const;
  /// What the options' `steps` or `epochs` come to. Only a constant schedule can go beyond it.
  [[nodiscard]] std::int64_t total_steps() const;

  /// Trains on the next `accumulate` batches, and gives their loss before the update. The first
  /// call compiles.
  /// Throws if the loss is NaN or infinite, or an f16 model's gradients are; after that, nothing
  /// can be saved.
  ///
  /// `should_stop` is asked while the step waits for other ranks. If it gives true, the step throws
  /// `Stopped` and changes nothing: the run can be saved, but the ranks cannot go on.
  double step(const std::function<bool()>& should_stop);
  double step() { return step(nullptr); }

  /// Runs the model in evaluation mode, and changes nothing. Throws if the options have no
  /// `validation`. `should_stop` is asked between batches too.
  Validation validate(const std::function<bool()>& should_stop = nullptr);
  /// Whether a `validate` since the last step was stopped or has failed. A checkpoint keeps this.
  [[nodiscard]] bool has_unfinished_validation() const;

  /// Each file appears whole or not at all. These throw if training has made a weight NaN or
  /// infinite. The model is written as ONNX if `path` ends in ".onnx" or ".pb", as a .plait file
  /// if it ends in ".plait", and otherwise as ONNX only if it came from that.
  void save_model(const std::filesystem::path& path) const;
  void save_checkpoint(const std::filesystem::path& path) const;
  /// The adapters of `lora` alone, as safetensors. Throws unless `has_adapters`.
  void save_adapters(const std::filesystem::path& path) const;
  /// False without `lora`, and also if a new head is all that trains.
  [[nodiscard]] bool has_adapters() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace plait
