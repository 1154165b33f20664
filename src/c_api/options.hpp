#pragma once

// C's options as those of C++. Each function takes null for the defaults.

#include <plait/c_api.h>
#include <plait/executable.hpp>
#include <plait/state.hpp>
#include <plait/train.hpp>

#include <string_view>
#include <vector>

namespace plait::c_api {

using Examples = TrainOptions::Examples;

struct SessionOptions {
  CompileOptions compile;
  std::vector<Kept> kept;
};

/// An error calls the struct `name`.
SessionOptions session_options_of(const plait_session_options* given, std::string_view name);
RunOptions run_options_of(const plait_run_options* given);
TrainOptions train_options_of(const plait_trainer_options* given);
/// `data`, and then the options' `more_data`.
std::vector<Examples> train_data_of(const plait_tensor* data, std::int64_t data_count,
                                    const plait_trainer_options* given);

}  // namespace plait::c_api
