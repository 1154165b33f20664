#pragma once

#include <plait/array.hpp>

#include <optional>
#include <vector>

#include "driver/run/program.hpp"
#include "optimize/weights/split_stages.hpp"

namespace plait::driver {

/// The `prepare` stage of a function, loaded. Many threads may use it at once.
class Packer {
 public:
  /// `code` is absent if the stage computes nothing.
  Packer(std::optional<Compiled> code, optimize::WeightRoutes routes);

  /// The packed weights, all in one new block of memory. Of `weights` that lie in a mapped file,
  /// few are resident at a time, and none afterwards.
  [[nodiscard]] Packed pack(const std::vector<Array>& weights, int threads) const;

 private:
  std::vector<ir::Type> result_types_;
  std::optional<Program> program_;
  optimize::WeightRoutes routes_;
};

}  // namespace plait::driver
