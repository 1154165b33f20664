#pragma once

#include <utility>
#include <vector>

#include "driver/weights/packing_queue.hpp"
#include "formats/onnx/import.hpp"

namespace plait::driver {

/// An ONNX model that may be imported again. Between imports, it does without the weights that it
/// can rebuild from their packed forms.
class ThinnedSource {
 public:
  explicit ThinnedSource(onnx::Source source) : source_(std::move(source)) {}

  /// Lets go of the memory of `originals`. It may be called once, and they must be packed before
  /// the next import.
  void do_without(const std::vector<PackedOriginal>& originals);

  /// As `onnx::specialize`. The result holds the weights that it reads.
  [[nodiscard]] onnx::Specialized specialize(const NamedArrays& arguments,
                                             const onnx::Observer& observer,
                                             bool observes_data) const;

 private:
  onnx::Source source_;
  std::vector<PackedOriginal> originals_;
};

}  // namespace plait::driver
