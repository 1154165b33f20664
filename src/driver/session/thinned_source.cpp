#include "driver/session/thinned_source.hpp"

namespace plait::driver {

void ThinnedSource::do_without(const std::vector<PackedOriginal>& originals) {
  const auto thin = [&](ByteSpan file, Owner& owner) {
    std::vector<ByteSpan> gaps;
    // A user's pass may have brought weights from elsewhere, whose memory may end at any time.
    for (const PackedOriginal& original : originals) {
      if (!lies_in(original.memory, file)) continue;
      gaps.push_back(original.memory);
      originals_.push_back(original);
    }
    owner = hold_all_but(file, gaps, owner);
  };
  thin(source_.bytes, source_.storage.owner);
  for (auto& [location, file] : source_.storage.external.files()) thin(file.bytes, file.owner);
}

onnx::Specialized ThinnedSource::specialize(const NamedArrays& arguments,
                                            const onnx::Observer& observer,
                                            bool observes_data) const {
  std::vector<Owner> rebuilt;
  rebuilt.reserve(originals_.size());
  for (const PackedOriginal& original : originals_) {
    rebuilt.push_back(hold_again(original.memory, [&] { return original.rebuild(); }));
  }
  return onnx::specialize(source_, arguments, observer, observes_data);
}

}  // namespace plait::driver
