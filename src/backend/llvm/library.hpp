#pragma once

#include <plait/array.hpp>

#include <string>
#include <string_view>
#include <vector>

#include "loop/program.hpp"
#include "target/target.hpp"

namespace plait::backend {

/// What goes into a static library. library.ll has the C functions that tie it together.
struct LibraryParts {
  /// Starts every symbol but the pool's.
  std::string name;
  /// Called as `schedule::Schedule` says.
  loop::Program program;
  std::vector<Array> constants;
  std::size_t inputs = 0;
  std::size_t dims = 0;
  std::size_t bound_symbols = 0;
  int most_threads = 1;

  /// A host routine with the same integers as `program`'s. It fills its one buffer with i64: the
  /// start of each slot of the workspace, the end of the last, each output's sizes, and then the
  /// bytes of each input, each output and the workspace.
  loop::Program measure;
  std::size_t slots = 0;
  /// An output's sizes are its count of elements, and then this many extents.
  std::vector<int> output_ranks;

  /// For each status from 1 on.
  std::vector<std::string> messages;

  /// The thread pool, in LLVM's text form for the target. It is a member of its own, which only a
  /// program that calls it links in.
  std::string_view pool;
};

/// The bytes of the archive. `target` is a portable one.
std::string generate_library(const LibraryParts& parts, const Target& target);

}  // namespace plait::backend
