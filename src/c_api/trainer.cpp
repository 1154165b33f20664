// The functions on a `plait_trainer`.

#include <plait/c_api.h>
#include <plait/train.hpp>

#include <cmath>
#include <deque>
#include <memory>
#include <mutex>
#include <string>
#include <utility>

#include "c_api/arguments.hpp"
#include "c_api/options.hpp"
#include "c_api/ports.hpp"

namespace plait::c_api {
namespace {

/// Without the statistics, and the weights that no gradient reaches.
std::vector<Port> ports_of_weights(const Trainer& trainer) {
  std::vector<Port> ports;
  for (const TrainedWeight& weight : trainer.weights()) {
    if (weight.is_statistic || !weight.has_gradient) continue;
    Port& port = ports.emplace_back(Port{.name = weight.name, .dtype = weight.dtype});
    for (const std::int64_t size : weight.shape) port.shape.push_back({size, std::to_string(size)});
  }
  return ports;
}

}  // namespace
}  // namespace plait::c_api

struct plait_trainer {
  plait_trainer(const plait::Model& model, const std::vector<plait::Trainer::Examples>& data,
                const plait::TrainOptions& options)
      : trainer(model, data, options),
        weights(plait::c_api::ports_of_weights(trainer), "weights") {}

  /// Those of `trainer`. C points into them, so they are never moved.
  const std::deque<std::string>& latest_notes() const {
    const std::vector<std::string> all = trainer.notes();
    notes.insert(notes.end(), all.begin() + std::ssize(notes), all.end());
    return notes;
  }

  plait::Trainer trainer;
  plait::c_api::PortList weights;
  mutable std::deque<std::string> notes;
  mutable std::mutex mutex;
};

namespace plait::c_api {
namespace {

/// Calls `body` with the `Trainer`, once it is this thread's turn.
template <class Handle>
plait_status with_trainer(Handle* handle, const auto& body) {
  return guarded([&] {
    const std::scoped_lock lock(non_null(handle, "trainer")->mutex);
    body(handle->trainer);
  });
}

/// `load` gives the model. It comes last, as it takes long.
plait_status open_trainer(const auto& load, const plait_tensor* data, std::int64_t data_count,
                          const plait_trainer_options* options, plait_trainer** trainer) {
  return guarded([&] {
    plait_trainer*& opened = cleared(trainer, "trainer");
    const TrainOptions settings = train_options_of(options);
    const std::vector<Examples> examples = train_data_of(data, data_count, options);
    opened = std::make_unique<plait_trainer>(load(), examples, settings).release();
  });
}

}  // namespace
}  // namespace plait::c_api

using namespace plait::c_api;

PLAIT_API plait_status plait_trainer_open(const char* path, const plait_tensor* data,
                                          int64_t data_count, const plait_trainer_options* options,
                                          plait_trainer** trainer) {
  const auto load = [&] { return plait::load(non_null(path, "path")); };
  return open_trainer(load, data, data_count, options, trainer);
}

PLAIT_API plait_status plait_trainer_open_bytes(const void* bytes, int64_t byte_count,
                                                const plait_tensor* data, int64_t data_count,
                                                const plait_trainer_options* options,
                                                plait_trainer** trainer) {
  const auto load = [&] { return plait::load_bytes(checked_bytes(bytes, byte_count)); };
  return open_trainer(load, data, data_count, options, trainer);
}

PLAIT_API void plait_trainer_close(plait_trainer* trainer) {
  std::default_delete<plait_trainer>()(trainer);
}

PLAIT_API plait_status plait_trainer_weight_count(const plait_trainer* trainer, int64_t* count) {
  return guarded([&] {
    *non_null(count, "count") = std::ssize(non_null(trainer, "trainer")->weights.ports());
  });
}

PLAIT_API plait_status plait_trainer_weight(const plait_trainer* trainer, int64_t index,
                                            plait_port* weight) {
  return guarded(
      [&] { write_struct(non_null(trainer, "trainer")->weights.at(index), weight, "weight"); });
}

PLAIT_API plait_status plait_trainer_note_count(const plait_trainer* trainer, int64_t* count) {
  return with_trainer(trainer, [&](const plait::Trainer& own) {
    *non_null(count, "count") = std::ssize(own.notes());
  });
}

PLAIT_API plait_status plait_trainer_note(const plait_trainer* trainer, int64_t index,
                                          const char** note) {
  return with_trainer(trainer, [&](const plait::Trainer& /*own*/) {
    const std::deque<std::string>& notes = trainer->latest_notes();
    *non_null(note, "note") = notes[checked_index(index, notes.size(), "notes")].c_str();
  });
}

PLAIT_API plait_status plait_trainer_steps_per_epoch(const plait_trainer* trainer, int64_t* steps) {
  return with_trainer(trainer, [&](const plait::Trainer& own) {
    *non_null(steps, "steps") = own.steps_per_epoch();
  });
}

PLAIT_API plait_status plait_trainer_steps_done(const plait_trainer* trainer, int64_t* steps) {
  return with_trainer(
      trainer, [&](const plait::Trainer& own) { *non_null(steps, "steps") = own.steps_done(); });
}

PLAIT_API plait_status plait_trainer_total_steps(const plait_trainer* trainer, int64_t* steps) {
  return with_trainer(
      trainer, [&](const plait::Trainer& own) { *non_null(steps, "steps") = own.total_steps(); });
}

PLAIT_API plait_status plait_trainer_step(plait_trainer* trainer, double* loss) {
  return with_trainer(trainer, [&](plait::Trainer& own) {
    double& given = *non_null(loss, "loss");  // Checked before the step changes anything.
    given = own.step();
  });
}

PLAIT_API plait_status plait_trainer_validate(plait_trainer* trainer, double* loss,
                                              double* accuracy) {
  return with_trainer(trainer, [&](plait::Trainer& own) {
    double& given = *non_null(loss, "loss");
    const plait::Trainer::Validation validation = own.validate();
    given = validation.loss;
    if (accuracy != nullptr) *accuracy = validation.accuracy.value_or(NAN);
  });
}

PLAIT_API plait_status plait_trainer_save_model(const plait_trainer* trainer, const char* path) {
  return with_trainer(trainer,
                      [&](const plait::Trainer& own) { own.save_model(non_null(path, "path")); });
}

PLAIT_API plait_status plait_trainer_save_checkpoint(const plait_trainer* trainer,
                                                     const char* path) {
  return with_trainer(
      trainer, [&](const plait::Trainer& own) { own.save_checkpoint(non_null(path, "path")); });
}

PLAIT_API plait_status plait_trainer_save_adapters(const plait_trainer* trainer, const char* path) {
  return with_trainer(
      trainer, [&](const plait::Trainer& own) { own.save_adapters(non_null(path, "path")); });
}
