// `Trainer`, which fine-tunes a model on arrays.

#include <plait/bindings.hpp>
#include <plait/train.hpp>

#include <mutex>
#include <set>

#include "tensors/convert.hpp"
#include "tensors/models/model.hpp"

namespace plait::python {
namespace {

using Examples = TrainOptions::Examples;

/// Its calls run without the GIL, so they take turns by a lock of their own.
struct SharedTrainer {
  SharedTrainer(const Model& model, const std::vector<Examples>& data, const TrainOptions& options)
      : trainer(model, data, options) {}

  template <class F>
  auto use(const F& f) {
    const Unlocked unlocked;
    const std::lock_guard lock(mutex);
    return f(trainer);
  }

  Trainer trainer;
  std::mutex mutex;
};

/// The value of `Enum` at the position of `name` in `names`.
template <class Enum>
Enum choose(const char* role, const std::string& name, std::initializer_list<std::string> names) {
  const auto* found = std::ranges::find(names, name);
  if (found != names.end()) return static_cast<Enum>(found - names.begin());
  std::string all;
  for (const std::string& known : names) all += (all.empty() ? "\"" : ", \"") + known + "\"";
  fail(std::string("the ") + role + " must be one of " + all + ", not \"" + name + "\"");
}

using Data = Hinted<
    "Mapping[str, TensorLike] | str | os.PathLike | "
    "Sequence[Mapping[str, TensorLike] | str | os.PathLike]">;

/// The arrays that a run may read. The others may be anything, such as the texts.
using Names = std::set<std::string>;

Names names_read(const Model& model, const std::string& label) {
  Names names = {label, "attention_mask"};
  for (const Port& input : model.inputs()) names.insert(input.name);
  return names;
}

Examples to_examples(nb::handle given, const std::string& role, const Names& read) {
  if (std::filesystem::path path; nb::try_cast(given, path)) return path;
  if (!nb::hasattr(given, "keys")) {
    fail_type("expected the " + role + " as a dict of arrays, a path or a list of those, got a " +
              class_name(given));
  }
  NamedArrays arrays;
  for (const nb::handle name : given.attr("keys")()) {
    auto& [text, array] = arrays.emplace_back(nb::str(name).c_str(), Array());
    if (read.contains(text))
      array = detail::shared_elements(copy_to_tensor(nb::object(given[name])));
  }
  return arrays;
}

std::vector<Examples> to_parts(nb::handle given, const std::string& role, const Names& read) {
  if (!is_list_or_tuple(given)) {
    return {to_examples(given, role, read)};
  }
  std::vector<Examples> parts;
  for (const nb::handle part : given) parts.push_back(to_examples(part, role, read));
  return parts;
}

void make_trainer(SharedTrainer* place, const SharedModel& loaded, const Data& data,
                  const std::string& label, const std::string& loss, const std::string& optimizer,
                  std::optional<double> learning_rate, std::optional<double> weight_decay,
                  std::int64_t batch, bool shuffle, std::uint64_t seed, const std::string& only,
                  const std::string& freeze, const std::optional<std::filesystem::path>& resume,
                  std::optional<int> class_axis, bool data_parallel,
                  const std::optional<Data>& validation, std::int64_t epochs,
                  std::optional<std::int64_t> steps, std::int64_t warmup,
                  const std::string& schedule, std::optional<double> clip, std::int64_t accumulate,
                  std::optional<std::int64_t> classes, std::optional<std::int64_t> lora,
                  std::optional<double> lora_alpha, std::optional<std::int64_t> memory) {
  const Names read = names_read(loaded.model, label);
  const TrainOptions options = {.label = label,
                                .loss = choose<TrainOptions::Loss>(
                                    "loss", loss, {"cross-entropy", "mse", "binary-cross-entropy"}),
                                .optimizer = choose<TrainOptions::Optimizer>(
                                    "optimizer", optimizer, {"sgd", "adam", "adamw"}),
                                .learning_rate = learning_rate,
                                .weight_decay = weight_decay,
                                .batch = batch,
                                .shuffle = shuffle,
                                .seed = seed,
                                .only = only,
                                .freeze = freeze,
                                .resume = resume.value_or(""),
                                .compile = tensor_options(),
                                .data_parallel = data_parallel,
                                .class_axis = class_axis,
                                .validation = validation ? to_parts(*validation, "validation", read)
                                                         : std::vector<Examples>(),
                                .epochs = epochs,
                                .steps = steps,
                                .warmup = warmup,
                                .schedule = choose<TrainOptions::Schedule>(
                                    "schedule", schedule, {"constant", "linear", "cosine"}),
                                .clip = clip,
                                .accumulate = accumulate,
                                .classes = classes,
                                .lora = lora,
                                .lora_alpha = lora_alpha,
                                .memory = memory};
  const std::vector<Examples> parts = to_parts(data, "data", read);
  const Unlocked unlocked;
  std::construct_at(place, loaded.model, parts, options);
}

Hinted<"dict[str, tuple[int, ...]]"> trained_shapes(const SharedTrainer& shared) {
  nb::dict shapes;
  for (const TrainedWeight& weight : shared.trainer.weights()) {
    shapes[nb::cast(weight.name)] = nb::tuple(nb::cast(weight.shape));
  }
  return shapes;
}

std::map<std::string, std::string> untrained_reasons(const SharedTrainer& shared) {
  std::map<std::string, std::string> reasons;
  for (const UntrainedWeight& weight : shared.trainer.constants()) {
    reasons[weight.name] = weight.reason;
  }
  return reasons;
}

constexpr const char* constructor_docstring =
    "Prepares a run. Nothing is trained until `step` is called.\n\n"
    "Args:\n"
    "    model: The model to tune, from `load` or `trace`.\n"
    "    data: A dict with an array for each of the model's inputs and one of labels,\n"
    "        with the examples along the first axis. It may also be the path of an\n"
    "        npz archive, or a list of dicts or paths, which may differ in sequence\n"
    "        length or image size.\n"
    "    label: The name of the array of labels. If the data have \"input_ids\" and no\n"
    "        \"labels\", a language model learns to predict the next token.\n"
    "    loss: \"cross-entropy\", \"binary-cross-entropy\" or \"mse\", of the first output.\n"
    "    optimizer: \"sgd\", \"adam\" or \"adamw\".\n"
    "    learning_rate: By default 0.001, or that of the resumed checkpoint.\n"
    "    weight_decay: By default 0.01 for \"adamw\" and otherwise 0, or that of the\n"
    "        resumed checkpoint.\n"
    "    batch: The batch size.\n"
    "    shuffle: Whether each epoch takes the examples in a new order.\n"
    "    seed: Decides that order, and the numbers that dropout draws.\n"
    "    only: A regular expression. Only the weights whose names contain a match\n"
    "        train.\n"
    "    freeze: A regular expression. The weights whose names contain a match do not\n"
    "        train.\n"
    "    resume: A file from `save_checkpoint` to continue from.\n"
    "    class_axis: The output's axis of classes. By default it follows from the\n"
    "        shapes.\n"
    "    data_parallel: Whether the ranks of `mpirun` share out each batch.\n"
    "    validation: Examples for `validate`, in any form that `data` takes.\n"
    "    epochs: The length of the run, for the schedule and `total_steps`.\n"
    "    steps: The length of the run in steps. It overrides `epochs`.\n"
    "    warmup: The steps over which the learning rate rises from 0.\n"
    "    schedule: \"constant\", or \"linear\" or \"cosine\" to take the rate to 0 at the\n"
    "        end.\n"
    "    clip: Gradients whose global norm exceeds this are scaled down to it.\n"
    "    accumulate: The number of batches whose gradients make one step.\n"
    "    classes: Replaces the model's head with a fresh one of so many outputs.\n"
    "    lora: Trains LoRA adapters of this rank, instead of the weights.\n"
    "    lora_alpha: Adapters are scaled by `lora_alpha / lora`. By default it is the\n"
    "        rank.\n"
    "    memory: The most MiB that a step may take. A step recomputes activations to\n"
    "        fit.";

}  // namespace

void define_trainer(nb::module_& module) {
  const TrainOptions usual;
  nb::class_<SharedTrainer>(
      module, "Trainer", nb::is_final(),
      "Fine-tunes a `Model` one step at a time, as the command `plait train` does.\n\n"
      "The given model never changes: `save_model` writes the tuned one. The device and\n"
      "the threads are those of `tensor_options`.")
      .def("__init__", make_trainer, "model"_a, "data"_a, nb::kw_only(), "label"_a = usual.label,
           "loss"_a = "cross-entropy", "optimizer"_a = "adam", "learning_rate"_a = nb::none(),
           "weight_decay"_a = nb::none(), "batch"_a = usual.batch, "shuffle"_a = usual.shuffle,
           "seed"_a = usual.seed, "only"_a = "", "freeze"_a = "", "resume"_a = nb::none(),
           "class_axis"_a = nb::none(), "data_parallel"_a = usual.data_parallel,
           "validation"_a = nb::none(), "epochs"_a = usual.epochs, "steps"_a = nb::none(),
           "warmup"_a = usual.warmup, "schedule"_a = "constant", "clip"_a = nb::none(),
           "accumulate"_a = usual.accumulate, "classes"_a = nb::none(), "lora"_a = nb::none(),
           "lora_alpha"_a = nb::none(), "memory"_a = nb::none(), constructor_docstring)
      .def_prop_ro("weights", trained_shapes, "The shape of each weight that trains, by name.")
      .def_prop_ro(
          "constants", untrained_reasons,
          "The initializers that do not train because they look like constants, such as masks.\n\n"
          "It maps each name to the reason.")
      .def_prop_ro(
          "notes", [](SharedTrainer& x) { return x.use([](Trainer& own) { return own.notes(); }); },
          "Messages about the trainer's own choices, such as which head it replaced.\n\n"
          "A step may add more.")
      .def_prop_ro(
          "total_steps", [](const SharedTrainer& x) { return x.trainer.total_steps(); },
          "The length of the run in steps. Only a constant schedule can go beyond it.")
      .def_prop_ro(
          "steps_per_epoch", [](const SharedTrainer& x) { return x.trainer.steps_per_epoch(); },
          "The number of steps in an epoch. The last of them may have fewer examples.")
      .def_prop_ro(
          "steps_done",
          [](SharedTrainer& x) { return x.use([](Trainer& own) { return own.steps_done(); }); },
          "The number of steps so far, including those of a resumed checkpoint.")
      .def_prop_ro(
          "has_unfinished_validation",
          [](SharedTrainer& x) {
            return x.use([](Trainer& own) { return own.has_unfinished_validation(); });
          },
          "Whether a `validate` since the last step was interrupted or has failed.\n\n"
          "A checkpoint keeps this, so a resumed run can validate again before it steps.")
      .def_prop_ro(
          "has_adapters", [](const SharedTrainer& x) { return x.trainer.has_adapters(); },
          "Whether `save_adapters` has anything to save.\n\n"
          "It is False without `lora`, and also if a new head is all that trains.")
      .def(
          "step", [](SharedTrainer& x) { return x.use([](Trainer& own) { return own.step(); }); },
          "Trains on the next `accumulate` batches, and gives their loss before the update. The "
          "first call compiles.")
      .def(
          "validate",
          [](SharedTrainer& x) {
            const Trainer::Validation result = x.use([](Trainer& own) { return own.validate(); });
            return std::pair(result.loss, result.accuracy);
          },
          "Returns the loss and the accuracy on `validation`, in evaluation mode.\n\n"
          "For the loss \"mse\", the accuracy is None.")
      .def(
          "save_model",
          [](SharedTrainer& x, const std::filesystem::path& path) {
            x.use([&](Trainer& own) { own.save_model(path); });
          },
          "path"_a,
          "Saves the tuned model: as ONNX if `path` ends in \".onnx\", as a .plait file if it\n"
          "ends in \".plait\", and otherwise in the format that the model came from.")
      .def(
          "save_checkpoint",
          [](SharedTrainer& x, const std::filesystem::path& path) {
            x.use([&](Trainer& own) { own.save_checkpoint(path); });
          },
          "path"_a, "Saves the weights and the optimizer's state, for `resume`.")
      .def(
          "save_adapters",
          [](SharedTrainer& x, const std::filesystem::path& path) {
            x.use([&](Trainer& own) { own.save_adapters(path); });
          },
          "path"_a, "Writes the adapters of `lora` alone, as safetensors.");
}

}  // namespace plait::python
