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

}  // namespace

void define_trainer(nb::module_& module) {
  const TrainOptions usual;
  nb::class_<SharedTrainer>(module, "Trainer", nb::is_final(),
                            "Fine-tunes a model, a step at a time, as `plait train` does. The "
                            "model itself never changes.")
      .def("__init__", make_trainer, "model"_a, "data"_a, nb::kw_only(), "label"_a = usual.label,
           "loss"_a = "cross-entropy", "optimizer"_a = "adam", "learning_rate"_a = nb::none(),
           "weight_decay"_a = nb::none(), "batch"_a = usual.batch, "shuffle"_a = usual.shuffle,
           "seed"_a = usual.seed, "only"_a = "", "freeze"_a = "", "resume"_a = nb::none(),
           "class_axis"_a = nb::none(), "data_parallel"_a = usual.data_parallel,
           "validation"_a = nb::none(), "epochs"_a = usual.epochs, "steps"_a = nb::none(),
           "warmup"_a = usual.warmup, "schedule"_a = "constant", "clip"_a = nb::none(),
           "accumulate"_a = usual.accumulate, "classes"_a = nb::none(), "lora"_a = nb::none(),
           "lora_alpha"_a = nb::none(), "memory"_a = nb::none(),
           "`data` has an array for each input, and one called `label`, with the examples along "
           "their first axis.\nIt may also be the path of an npz archive, or a list of either, "
           "whose parts may differ in length.\nSo may `validation`. Without \"labels\", a language "
           "model learns its \"input_ids\", shifted by one.\n\n"
           "`loss` is \"cross-entropy\", \"binary-cross-entropy\" or \"mse\", and `optimizer` "
           "\"sgd\", \"adam\" or \"adamw\".\nA weight trains if the regular expression `only` is "
           "found in its name and `freeze` is not.\n`resume` is a checkpoint to go on from.\n\n"
           "The rate rises for `warmup` steps. A `schedule` of \"linear\" or \"cosine\" then takes "
           "it to 0 at the end of\n`steps`, or else of `epochs`. A step sums the gradients of "
           "`accumulate` batches, and scales them down\nto the norm `clip`.\n\n"
           "`classes` makes a fresh head. `lora` trains adapters of that rank, scaled by "
           "`lora_alpha` over it.\n`memory` is the most that a step may take, in MiB. The device "
           "and the threads are those of\n`tensor_options`.")
      .def_prop_ro("weights", trained_shapes, "The shape of each weight that trains, by name.")
      .def_prop_ro("constants", untrained_reasons,
                   "Why each initializer that looks like a constant is left alone, by name.")
      .def_prop_ro(
          "notes", [](SharedTrainer& x) { return x.use([](Trainer& own) { return own.notes(); }); },
          "What the trainer has decided by itself, a line each. A step may add to them.")
      .def_prop_ro(
          "total_steps", [](const SharedTrainer& x) { return x.trainer.total_steps(); },
          "What `steps` or `epochs` come to. Only a constant schedule can go beyond it.")
      .def_prop_ro(
          "steps_per_epoch", [](const SharedTrainer& x) { return x.trainer.steps_per_epoch(); },
          "The last step of an epoch may have fewer examples.")
      .def_prop_ro(
          "steps_done",
          [](SharedTrainer& x) { return x.use([](Trainer& own) { return own.steps_done(); }); },
          "Those before a checkpoint count.")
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
          "The loss and the accuracy on `validation`, in evaluation mode. \"mse\" has no accuracy.")
      .def(
          "save_model",
          [](SharedTrainer& x, const std::filesystem::path& path) {
            x.use([&](Trainer& own) { own.save_model(path); });
          },
          "path"_a, "Writes ONNX if the model came from that, unless `path` ends in \".plait\".")
      .def(
          "save_checkpoint",
          [](SharedTrainer& x, const std::filesystem::path& path) {
            x.use([&](Trainer& own) { own.save_checkpoint(path); });
          },
          "path"_a, "Writes all that `resume` needs.")
      .def(
          "save_adapters",
          [](SharedTrainer& x, const std::filesystem::path& path) {
            x.use([&](Trainer& own) { own.save_adapters(path); });
          },
          "path"_a, "Writes the adapters of `lora` alone, as safetensors.");
}

}  // namespace plait::python
