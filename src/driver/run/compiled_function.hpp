#pragma once

#include <memory>
#include <vector>

#include "driver/compile.hpp"

namespace plait::driver {

class Packer;
class PackingQueue;

/// A function as native code, for all values of its symbols, with its weights packed. Cheap to
/// copy; many threads may run it at once.
class CompiledFunction {
 public:
  /// For `options` without weight parameters.
  explicit CompiledFunction(const ir::Function& f, const Options& options = {});

  /// As `Program::run`.
  [[nodiscard]] std::vector<Array> run(const std::vector<Array>& arguments, int threads = 1,
                                       const RunOptions& options = {},
                                       Profile* profile = nullptr) const;
  [[nodiscard]] Needs needs(const std::vector<Array>& arguments, int threads = 1) const;
  [[nodiscard]] Profile profile(const std::vector<Array>& arguments, int threads = 1) const;
  [[nodiscard]] bool is_from_cache() const { return is_from_cache_; }

 private:
  friend class UnpreparedFunction;
  CompiledFunction() = default;

  std::shared_ptr<const Program> program_;
  /// On a GPU they go before the program does, which gives their memory back to the driver.
  std::shared_ptr<const Packed> packed_;
  bool is_from_cache_ = false;
};

/// The code of both stages, from the disk cache or else afresh.
class UnpreparedFunction {
 public:
  UnpreparedFunction(const ir::Function& f, const Options& options);

  /// Packs the function's own weights, and those among `arguments`. The result holds none of the
  /// caller's memory, and serves calls that have the same weights. With a `queue`, it must not run
  /// until that has done the packing.
  [[nodiscard]] CompiledFunction prepare(const std::vector<Array>& arguments, int threads,
                                         PackingQueue* queue = nullptr) const;

 private:
  void load(const ir::Function& f, const Options& options);

  std::vector<Array> weights_;
  std::shared_ptr<const Packer> packer_;
  std::shared_ptr<const Program> program_;
  bool is_from_cache_ = false;
};

}  // namespace plait::driver
