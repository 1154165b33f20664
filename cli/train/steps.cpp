#include "train/steps.hpp"

#include <plait/error.hpp>
#include <plait/ranks.hpp>

#include <atomic>
#include <csignal>

#include "text.hpp"
#include "train/progress_bar.hpp"
#include "train/train_log.hpp"

namespace plait::cli {
namespace {

using Clock = std::chrono::steady_clock;

/// The signal that has asked the run to stop, or 0. Any of the pool's threads may receive it.
std::atomic<int> stop_signal = 0;

bool is_interrupted() { return stop_signal != 0; }

/// Shows and logs what a run does.
class Reporter {
 public:
  Reporter(const Trainer& trainer, const TrainArguments& arguments)
      : trainer_(trainer),
        log_(arguments.log, trainer.steps_done() > 0),
        bar_(trainer.total_steps()) {
    print_new_notes();
    if (trainer.steps_done() == 0) return;
    print_message(fmt::format("note: resuming after step {}, with the checkpoint's weights",
                              trainer.steps_done()));
  }

  void record(double loss, std::chrono::duration<double> time) {
    print_new_notes();
    bar_.record(trainer_.steps_done(), loss, time.count());
    log_.record(trainer_.steps_done(), loss, time.count());
  }

  void record(const Trainer::Validation& validation) {
    bar_.record(trainer_.steps_done(), validation);
    log_.record(trainer_.steps_done(), validation);
  }

 private:
  void print_new_notes() {
    const std::vector<std::string> notes = trainer_.notes();
    for (; printed_notes_ < notes.size(); ++printed_notes_)
      print_message("note: " + notes[printed_notes_]);
  }

  const Trainer& trainer_;
  TrainLog log_;
  ProgressBar bar_;
  std::size_t printed_notes_ = 0;
};

/// Throws `Stopped` if a signal comes before the last step and validation have ended.
void run_until_stopped(Trainer& trainer, const TrainArguments& arguments) {
  const std::int64_t last = trainer.total_steps();
  std::optional<Reporter> reporter;
  if (ranks::own() == 0) reporter.emplace(trainer, arguments);
  const auto validate_if_due = [&] {
    const std::int64_t step = trainer.steps_done();
    if (arguments.validation.empty() || (step < last && step % trainer.steps_per_epoch() != 0))
      return;
    const Trainer::Validation validation = trainer.validate(is_interrupted);
    if (reporter) reporter->record(validation);
  };
  if (trainer.has_unfinished_validation() || trainer.steps_done() == last) validate_if_due();

  auto saved = Clock::now();
  while (trainer.steps_done() < last) {
    if (is_interrupted()) throw Stopped("the run was interrupted");
    const auto start = Clock::now();
    const double loss = trainer.step(is_interrupted);
    if (reporter) reporter->record(loss, Clock::now() - start);
    validate_if_due();

    const std::int64_t step = trainer.steps_done();
    const bool is_due = arguments.checkpoint_every
                            ? step % *arguments.checkpoint_every == 0
                            : Clock::now() - saved >= std::chrono::minutes(1);
    if (!is_due || arguments.checkpoint.empty() || step == last) continue;
    trainer.save_checkpoint(arguments.checkpoint);
    saved = Clock::now();
  }
}

}  // namespace

void stop_between_steps_on_interrupt() {
  for (const int interrupt : {SIGINT, SIGTERM}) {
    std::signal(interrupt, [](int received) { stop_signal = received; });
  }
}

int run_steps(Trainer& trainer, const TrainArguments& arguments) {
  try {
    run_until_stopped(trainer, arguments);
    return 0;
  } catch (const Stopped&) {
    return is_interrupted() ? stop_signal.load() : SIGINT;  // Another rank may have had the signal.
  }
}

}  // namespace plait::cli
