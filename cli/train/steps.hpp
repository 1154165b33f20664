#pragma once

// The loop of `plait train`, and the signals that end it.

#include <plait/train.hpp>

#include "commands.hpp"

namespace plait::cli {

/// From now on, SIGINT and SIGTERM only ask `run_steps` to stop.
void stop_between_steps_on_interrupt();

/// Takes the steps that are left, with the validations and checkpoints between them. The first rank
/// reports them. Gives the signal that has stopped the run, or 0 if it is finished.
int run_steps(Trainer& trainer, const TrainArguments& arguments);

}  // namespace plait::cli
