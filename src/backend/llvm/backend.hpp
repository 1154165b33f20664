#pragma once

// The CPU back end. This header is all that the rest of Plait sees of LLVM.

#include <memory>
#include <string>
#include <vector>

#include "loop/program.hpp"
#include "runtime/abi.hpp"
#include "target/target.hpp"

namespace plait::backend {

/// The CPU that this process runs on.
const Target& host_target();

/// Relocatable object files that hold a program between them.
struct ObjectCode {
  std::vector<std::string> files;
};

/// Compiles on all cores. With a `prefix`, every symbol starts with that, and is hidden. Of a
/// program for a GPU, this is the host routine alone.
ObjectCode generate_objects(const loop::Program& program, const Target& target,
                            const std::string& prefix = "");
/// The same for the host routine and those at `positions` alone. `symbols` has a name for each
/// routine of the program, by which other object files may define the rest. The host's file is
/// last.
ObjectCode generate_some_objects(const loop::Program& program, const Target& target,
                                 const std::vector<std::string>& symbols,
                                 const std::vector<int>& positions);
std::string generate_assembly(const loop::Program& program, const Target& target);

/// Object code for the host, linked into this process.
struct LoadedCode {
  runtime::Entry entry = nullptr;
  /// Keeps the code mapped.
  std::shared_ptr<void> owner;
};

LoadedCode load_code(const ObjectCode& code);

}  // namespace plait::backend
