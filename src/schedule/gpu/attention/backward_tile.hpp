#pragma once

#include "schedule/emit/attention_backward.hpp"
#include "schedule/gpu/attention/tile_products.hpp"

namespace plait::schedule::gpu {

/// What each launch of attention's backward op does for the tile of a work group: it takes the tile
/// through the blocks of the other side, and computes their scores again.
class BackwardTile {
 public:
  /// What the tile has. The blocks have the other.
  enum class Side : std::uint8_t { queries, keys };

  BackwardTile(KernelWriter& writer, const BackwardHead& head, const AttentionTiling& tiling,
               Side side, const Expr& first);

  /// The item's share of a block: variables for the products, and for the weights' cotangents.
  struct Block {
    Range range;
    std::vector<Register> products;
    std::vector<Register> d_weights;
  };
  /// A query and a key that it may see.
  struct Entry {
    AttentionHead::Pair pair;
    /// The query's row among those of the head, and the entry's row in the tile.
    Expr number;
    Expr row;
    Register d_weight;
  };

  TileProducts products;

  /// The queries' rows or the keys that the tile needs. `skips_by_hints` is 1 or 0.
  [[nodiscard]] Range other_side(const Expr& skips_by_hints) const;
  /// One item evaluates `choose`, which gives a range of the other side.
  void for_each_block(const std::function<Range()>& choose,
                      const std::function<void(const Block&)>& body);
  /// What `visit` gives takes the place of an entry's product and of its weight's cotangent. Those
  /// of a hidden key become zeros.
  using Visit = std::function<std::array<Register, 2>(const Entry&)>;
  void for_each_entry(const Block& block, const Visit& visit);

  // The matrices of the head, by the numbers of their rows.
  [[nodiscard]] TileProducts::Element queries() const;
  [[nodiscard]] TileProducts::Element d_results() const;
  [[nodiscard]] TileProducts::Element keys(bool without_padding) const;

 private:
  [[nodiscard]] TileProducts::Element values() const;

  KernelWriter& writer_;
  loop::Builder& builder_;
  const BackwardHead& head_;
  AttentionTiling tiling_;
  Side side_;
  Expr first_;
};

}  // namespace plait::schedule::gpu
