#pragma once

#include <plait/executable.hpp>

#include <functional>
#include <memory>
#include <vector>

#include "backend/llvm/backend.hpp"
#include "ir/function.hpp"
#include "rewrite/control.hpp"
#include "schedule/schedule.hpp"

namespace plait::driver {

using schedule::InPlace;

using Pass = std::function<ir::Function(const ir::Function&, rewrite::Control&)>;

struct Options {
  Target target = backend::host_target();
  /// Off, these leave out what is not needed for a right result.
  bool fuse = true;
  bool optimize = true;
  /// Forbids trading accuracy for speed.
  bool precise = false;
  /// Keeps the weights from growing, at a cost in time.
  bool compact = false;
  /// Whether to use the disk cache.
  bool cache = false;
  std::vector<InPlace> in_place;
  rewrite::Control control;
  /// The user's passes: on the graph as it is given, and after the optimizer.
  std::vector<Pass> early_passes;
  std::vector<Pass> late_passes;
};

/// Throws `Error` for options that make no sense.
Options options_of(const CompileOptions& options);

class Program;
struct Compiled;

/// A function as native code, for all values of its symbols. Cheap to copy; many threads may run it
/// at once.
class CompiledFunction {
 public:
  explicit CompiledFunction(const ir::Function& f, const Options& options = {});

  /// As `Program::run`.
  [[nodiscard]] std::vector<Array> run(const std::vector<Array>& arguments, int threads = 1,
                                       const RunOptions& options = {},
                                       Profile* profile = nullptr) const;
  [[nodiscard]] Needs needs(const std::vector<Array>& arguments, int threads = 1) const;
  [[nodiscard]] Profile profile(const std::vector<Array>& arguments, int threads = 1) const;
  [[nodiscard]] bool is_from_cache() const { return is_from_cache_; }

 private:
  /// From the disk cache, or else afresh.
  void load(const ir::Function& f, const Options& options);

  std::shared_ptr<const Program> program_;
  bool is_from_cache_ = false;
};

/// The steps of compilation: the graph that is scheduled, the loops that are compiled, and the
/// code.
ir::Function prepare(const ir::Function& f, const Options& options = {});
loop::Program lower(const ir::Function& f, const Options& options = {});
Compiled compile_afresh(const ir::Function& f, const Options& options = {});

/// The assembly of `program`, or for a GPU the source of its kernels.
std::string code_text(const loop::Program& program, const Target& target);

}  // namespace plait::driver
