#pragma once

#include <plait/executable.hpp>

#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "driver/compile.hpp"

namespace plait {

struct graph::Pass::State {
  driver::Pass run;
  std::vector<std::string> rules;
  /// Never repeats, where an address might.
  std::uint64_t id = ir::Node::next_serial();
};

namespace driver {

/// Throws `Error` for options that make no sense, and for a device that is missing.
void require_valid(const CompileOptions& options);

/// Those of the optimizer, and of the user's passes.
std::set<std::string> rule_names(const CompileOptions& options);

/// `place` has a device.
CompileOptions options_at(const Place& place, CompileOptions options);

/// `f` after the user's passes alone, as the interpreter gets it.
ir::Function after_user_passes(ir::Function f, const Options& options);

}  // namespace driver
}  // namespace plait
