#include "schedule/fusion/image_reads.hpp"

#include "ops/images/combine_taps.hpp"

namespace plait::schedule {
namespace {

/// Along one axis, where data decide how many there are.
constexpr std::int64_t usual_taps = 4;

Access once_at(int kernel, Index index) {
  return Access{.kernel = kernel}.guarded_at(std::move(index));
}

bool reads_sparsely(const ops::CombinedTaps& taps, const Value& result) {
  Expr reads = result.type().elements();
  for (const ops::TapTable& table : taps.tables) {
    reads = reads * table.positions.shape()[1].constant().value_or(usual_taps);
  }
  return ops::is_sparse_reading(reads, taps.image.type().elements());
}

}  // namespace

ImageReads reads_of_planes(const Value& anchor, int kernel) {
  ImageReads reads;
  if (anchor.node->operands().size() > 1) {
    reads.in_place.push_back(without_reshapes(anchor.operand(1)));
  }
  // A tile is staged with vectors along the width, so an image that lies otherwise is copied first.
  const Value& image = anchor.operand(0);
  if (image.as<ir::Permute>() != nullptr) {
    reads.in_place.push_back(image);
  } else {
    reads.evaluated.emplace_back(image, once_at(kernel, fresh_index(image.shape())));
  }
  return reads;
}

ImageReads reads_of_taps(const Value& anchor, int kernel) {
  const ops::CombinedTaps taps = ops::as_combined_taps(*anchor.node).value();
  Value image = taps.image;
  if (image.as<ir::Permute>() != nullptr && reads_sparsely(taps, anchor)) {
    image = Value(image.operand(0));
  }
  ImageReads reads = {{without_reshapes(image)}, {}};
  const Expr points = product(ir::first_of(anchor.shape(), ops::tap_table_rank - 1));
  for (const auto& [positions, weights, counts] : taps.tables) {
    // A table that all regions share is computed ahead, unless each of its entries serves one
    // point.
    const Shape& shape = positions.shape();
    Access access = once_at(kernel, fresh_index(shape));
    access.repeats = shape[2] == 1 && shape[0] * shape[3] * shape[4] != points;
    reads.evaluated.emplace_back(positions, access);
    reads.evaluated.emplace_back(weights, access);
    if (counts)
      reads.evaluated.emplace_back(*counts, once_at(kernel, fresh_index(counts->shape())));
  }
  return reads;
}

}  // namespace plait::schedule
