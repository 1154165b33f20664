#pragma once

#include "schedule/cpu/winograd/tile_grid.hpp"

namespace plait::schedule::cpu {

/// The transforms do too little arithmetic to hide a wait for memory, and the products touch none.
/// So each point's product prefetches a share of what the epilogue will touch, and of the next
/// band's inputs. It takes the tiles to be in one line, which is wrong only at the image's edges.
class BandPrefetcher {
 public:
  /// The corners are those of the band's first output, and of the next band's first input in
  /// `image`.
  BandPrefetcher(KernelWriter& writer, const ir::Tiling& tiling, const Value& image,
                 const Index& output_corner, const Index& input_corner, Expr tiles);

  void before_product(const Expr& point) const;

 private:
  /// A tensor, as a band's tiles lie in it. Strides are in bytes.
  struct Stream {
    loop::Buffer start;
    Expr row_stride;
    Expr pixel_stride;
    Expr pixel_bytes;
    int rows;
  };
  using Places = std::function<std::vector<loop::Address>(const Index&)>;

  void add_streams(const Places& places_at, const Index& corner, const Expr& channels, int rows);

  KernelWriter& writer_;
  TileShape shape_;
  Expr tiles_;
  std::vector<Stream> streams_;
};

}  // namespace plait::schedule::cpu
