#pragma once

#include <plait/executable.hpp>

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "driver/compile.hpp"

namespace plait::driver {

class PackingQueue;

/// A function, made ready to run. Many threads may run it at once.
class Runner {
 public:
  Runner() = default;
  Runner(const Runner&) = delete;
  Runner& operator=(const Runner&) = delete;
  virtual ~Runner() = default;

  /// As `Program::run`.
  [[nodiscard]] virtual std::vector<Array> run(const std::vector<Array>& arguments, int threads,
                                               const RunOptions& options,
                                               Profile* profile) const = 0;
  [[nodiscard]] virtual Needs needs(const std::vector<Array>& arguments, int threads) const = 0;
  [[nodiscard]] virtual bool is_from_cache() const = 0;
};

using RunnerPtr = std::shared_ptr<const Runner>;

/// The calls that have drawn random numbers. The runners of one model share a count.
using CallCount = std::atomic<std::uint64_t>;

/// A result of `in_place` may also grow, as kv_cache/spare_room.hpp describes. The interpreter
/// ignores those pairs, and so does a function whose nodes have places. With a `queue`, the runner
/// is not ready until that has packed its weights.
RunnerPtr make_runner(const ir::Function& f, const CompileOptions& options,
                      std::vector<InPlace> in_place = {},
                      std::shared_ptr<CallCount> calls = std::make_shared<CallCount>(),
                      PackingQueue* queue = nullptr);

/// The same for a training step, which draws no numbers but by its arguments. Throws
/// `TooLittleRoom`. The interpreter ignores `memory`, and so does a function whose nodes have
/// places.
RunnerPtr make_step_runner(const ir::Function& f, const CompileOptions& options,
                           std::vector<InPlace> in_place, const StepMemory& memory);

/// Packs the weights among a function's `arguments`, and gives a runner for calls that have those
/// same ones. The runner takes all the arguments, and holds none.
using Preparer = std::function<RunnerPtr(const std::vector<Array>& arguments, int threads)>;

/// Compiles `f` for any values of the parameters at the positions `weights`. The interpreter packs
/// nothing, nor does a function that draws or has places.
Preparer make_preparer(const ir::Function& f, const CompileOptions& options,
                       std::vector<int> weights, std::vector<InPlace> in_place = {});

/// All of `f` on the device of `options`, whatever its places.
RunnerPtr make_device_runner(const ir::Function& f, const CompileOptions& options,
                             std::vector<InPlace> in_place = {}, PackingQueue* queue = nullptr);

}  // namespace plait::driver
