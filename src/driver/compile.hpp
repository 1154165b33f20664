#pragma once

#include <plait/executable.hpp>

#include <memory>
#include <vector>

#include "backend/llvm/backend.hpp"
#include "ir/function.hpp"
#include "schedule/schedule.hpp"

namespace plait::driver {

using schedule::InPlace;

struct Options {
  Target target = backend::host_target();
  /// Off, these leave out what is not needed for a right result.
  bool fuse = true;
  bool optimize = true;
  std::vector<InPlace> in_place;
};

class Program;

/// A function as native code, for all values of its symbols. Cheap to copy; many threads may run it
/// at once.
class CompiledFunction {
 public:
  explicit CompiledFunction(const ir::Function& f, const Options& options = {});

  [[nodiscard]] std::vector<Array> run(const std::vector<Array>& arguments, int threads = 1) const;
  [[nodiscard]] Profile profile(const std::vector<Array>& arguments, int threads = 1) const;

 private:
  std::shared_ptr<const Program> program_;
};

/// The steps of compilation: the graph that is scheduled, and the loops that are compiled.
ir::Function prepare(const ir::Function& f, const Options& options = {});
loop::Program lower(const ir::Function& f, const Options& options = {});

}  // namespace plait::driver
