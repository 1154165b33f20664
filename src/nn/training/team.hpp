#pragma once

#include <cstdint>
#include <functional>

#include "nn/training/checkpoint.hpp"

namespace plait::training {

/// The ranks that train one model together, or this process alone.
struct Team {
  static Team of(const Model& model, const TrainOptions& options);

  int rank = 0;
  int size = 1;
  /// Into which each batch is cut. A model that is split between the ranks takes it whole.
  int shares = 1;

  /// This rank's examples of a batch.
  struct Share {
    std::int64_t first = 0;
    std::int64_t count = 0;
    /// In the batch's mean. With fewer examples than ranks, some repeat another's with weight 0.
    double weight = 1;
  };
  [[nodiscard]] Share share_of(std::int64_t examples) const;

  /// What `read` gives on rank 0.
  [[nodiscard]] Outline share_outline(const std::function<Outline()>& read) const;
  /// Throws on every rank unless all train the same.
  void require_agreement(const Identity& identity) const;
  /// What `start` gives on rank 0.
  [[nodiscard]] Progress start_together(const std::function<Progress()>& start) const;
};

}  // namespace plait::training
