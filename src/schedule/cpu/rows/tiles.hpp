#pragma once

// Vectors run along one loop, but a stream may be contiguous along another, as in a transpose. The
// two loops are then cut into tiles. Such a stream is *staged*: its part of a tile is transposed
// into scratch memory before the tile's work, or out of it afterwards.

#include "schedule/cpu/rows/point.hpp"

namespace plait::schedule::cpu {

/// Whether `stream` is staged when vectors run along `along`, in tiles that go across `across`.
bool is_staged(const Stream& stream, const Loop& along, const Loop& across);

class Tiles {
 public:
  /// Make it before any loop.
  Tiles(KernelWriter& writer, const std::vector<Stream>& streams, const Loop& along,
        const Loop& across);

  /// How many there are across, and along.
  [[nodiscard]] Shape counts() const;
  [[nodiscard]] Expr elements_of_one() const;

  /// `body` gets a tile's positions across, and its vectors along.
  using Body = std::function<void(const Point&, const Range& across, const Range& vectors)>;
  /// `box` has a range for each of `counts`.
  void visit(const Point& outer, const std::vector<Range>& box, const Body& body) const;
  /// For a kernel that only copies `from` to `to`: it needs neither scratch memory nor a body.
  void copy(const Point& outer, const std::vector<Range>& box, const Stream& from,
            const Stream& to) const;

 private:
  struct Side {
    Loop loop;
    std::int64_t length;

    [[nodiscard]] Expr count() const;
    [[nodiscard]] Range range(loop::Builder& builder, const Expr& tile) const;
  };

  void for_each_tile(const Point& outer, const std::vector<Range>& box,
                     const std::function<void(const Range&, const Range&)>& body) const;
  [[nodiscard]] loop::Address corner(const Stream& stream, const Point& outer, const Range& across,
                                     const Range& along) const;

  KernelWriter& writer_;
  Side across_;
  Side along_;
  std::vector<Stream> staged_;
  std::vector<loop::Buffer> stages_;
};

}  // namespace plait::schedule::cpu
