// `Trainer`, which fine-tunes a model on arrays.

#include <plait/bindings.hpp>
#include <plait/train.hpp>

#include <mutex>

#include "tensors/convert.hpp"
#include "tensors/models/model.hpp"

namespace plait::python {
namespace {

/// Its calls run without the GIL, so they take turns by a lock of their own.
struct SharedTrainer {
  SharedTrainer(const Model& model, const NamedArrays& data, const TrainOptions& options)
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

void make_trainer(SharedTrainer* place, const SharedModel& loaded,
                  const Hinted<"Mapping[str, TensorLike]">& data, const std::string& label,
                  const std::string& loss, const std::string& optimizer,
                  std::optional<double> learning_rate, std::optional<double> weight_decay,
                  std::int64_t batch, bool shuffle, std::uint64_t seed, const std::string& only,
                  const std::string& freeze, const std::optional<std::filesystem::path>& resume,
                  std::optional<int> class_axis, bool data_parallel) {
  const TrainOptions options = {
      .label = label,
      .loss = choose<TrainOptions::Loss>("loss", loss, {"cross-entropy", "mse"}),
      .optimizer =
          choose<TrainOptions::Optimizer>("optimizer", optimizer, {"sgd", "adam", "adamw"}),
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
      .class_axis = class_axis};
  if (!nb::hasattr(data, "keys")) {
    fail_type("expected the data as a dict of arrays, got a " + class_name(data));
  }
  NamedArrays arrays;
  for (const nb::handle name : data.attr("keys")()) {
    const Tensor copy = copy_to_tensor(nb::object(data[name]));
    arrays.emplace_back(nb::str(name).c_str(), detail::shared_elements(copy));
  }
  const Unlocked unlocked;
  std::construct_at(place, loaded.model, arrays, options);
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
           "`data` has an array for each input, and one called `label`, with the examples along "
           "their first axis.\n\n"
           "`loss` is \"cross-entropy\" or \"mse\", and `optimizer` \"sgd\", \"adam\" or "
           "\"adamw\". A weight trains if the regular\nexpression `only` is found in its name and "
           "`freeze` is not. `resume` is a checkpoint to go on from.\nThe device and the threads "
           "are those of `tensor_options`.")
      .def_prop_ro("weights", trained_shapes, "The shape of each weight that trains, by name.")
      .def_prop_ro("constants", untrained_reasons,
                   "Why each initializer that looks like a constant is left alone, by name.")
      .def_prop_ro(
          "steps_per_epoch", [](const SharedTrainer& x) { return x.trainer.steps_per_epoch(); },
          "The last batch of an epoch may be short.")
      .def_prop_ro(
          "steps_done",
          [](SharedTrainer& x) { return x.use([](Trainer& own) { return own.steps_done(); }); },
          "Those before a checkpoint count.")
      .def(
          "step", [](SharedTrainer& x) { return x.use([](Trainer& own) { return own.step(); }); },
          "Trains on the next batch, and gives its loss before the update. The first call "
          "compiles.")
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
          "path"_a, "Writes all that `resume` needs.");
}

}  // namespace plait::python
