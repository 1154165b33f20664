#pragma once

#include <plait/array.hpp>

#include <optional>
#include <span>
#include <vector>

#include "driver/run/program.hpp"
#include "optimize/weights/split_stages.hpp"

namespace plait::driver {

/// The `prepare` stage of a function, loaded. Many threads may use it at once.
class Packer {
 public:
  /// `code` is absent if the stage computes nothing. If it `shares_weights`, someone else keeps
  /// them as they are, so that a copy would only double them.
  Packer(std::optional<Compiled> code, optimize::WeightRoutes routes, bool shares_weights = false);

  /// The packed weights. It lets go of each of `weights` once that is packed, which frees it unless
  /// someone else holds it.
  [[nodiscard]] Packed pack(std::vector<Array> weights, int threads) const;

  [[nodiscard]] const std::vector<optimize::Unpacking>& unpackings() const {
    return routes_.unpackings;
  }

 private:
  void run_prepare(std::vector<Array> arguments, std::span<Array> results, int threads) const;

  std::vector<ir::Type> result_types_;
  /// As in `Schedule`.
  std::vector<int> unread_from_;
  std::optional<Program> program_;
  optimize::WeightRoutes routes_;
  bool shares_weights_;
};

}  // namespace plait::driver
