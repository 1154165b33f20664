#pragma once

// Compiling a model holds all its weights, through the graph. So their packing waits in a queue
// until the graph has gone. Then the queue is their last owner, unless the user has kept one, and
// each is freed as soon as it is packed.

#include <memory>
#include <vector>

#include "driver/weights/packer.hpp"
#include "formats/held_pages.hpp"

namespace plait::driver {

/// Where a weight lay, and how to get its bytes back. It does not hold that memory.
struct PackedOriginal {
  ByteSpan memory;
  std::shared_ptr<const Packed> packed;
  optimize::Unpacking unpacking;

  [[nodiscard]] Array rebuild() const {
    return optimize::unpack(packed->at(unpacking.packed), unpacking.steps);
  }
};

class PackingQueue {
 public:
  /// Gives the packed weights for `program`, which are empty until `pack_all` has returned.
  std::shared_ptr<const Packed> add(std::shared_ptr<const Program> program,
                                    std::shared_ptr<const Packer> packer,
                                    std::vector<Array> weights, int threads);

  /// The waiting weights that can be rebuilt once they are packed. A GPU's are not among them: the
  /// host has no other copy.
  [[nodiscard]] std::vector<PackedOriginal> originals() const;

  void pack_all();

 private:
  struct Job {
    std::shared_ptr<const Program> program;
    std::shared_ptr<const Packer> packer;
    std::vector<Array> weights;
    int threads = 0;
    std::shared_ptr<Packed> packed;
  };

  std::vector<Job> jobs_;
};

}  // namespace plait::driver
