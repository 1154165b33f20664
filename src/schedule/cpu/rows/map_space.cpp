#include "schedule/cpu/rows/map_space.hpp"

#include <algorithm>

namespace plait::schedule::cpu {
namespace {

/// A constant by which `expr` divides `axis`, and which leaves no rest of its extent.
std::optional<std::int64_t> divisor_of(const Symbol& axis, const Expr& expr) {
  for (const sym::Term& term : expr.terms()) {
    for (const sym::Atom& atom : term.factors) {
      if (atom.symbol) continue;
      if (const auto inner = divisor_of(axis, atom.left)) return inner;
      const bool divides =
          atom.kind == sym::Atom::Kind::floor_div || atom.kind == sym::Atom::Kind::mod;
      const std::int64_t divisor = atom.right.constant().value_or(0);
      if (divides && divisor > 1 && stride_of(atom.left, axis) == 1 && *axis.end() != divisor &&
          mod(*axis.end(), divisor) == 0) {
        return divisor;
      }
    }
  }
  return std::nullopt;
}

/// Gives whether it could.
bool split_axis(MapSpace& space, std::size_t position) {
  const Symbol axis = space.axes[position];
  std::optional<std::int64_t> divisor;
  for (const Expr& offset : space.offsets) divisor = divisor ? divisor : divisor_of(axis, offset);
  if (!divisor) return false;

  const Symbol outer = Symbol::index("i", floor_div(*axis.end(), *divisor));
  const Symbol inner = Symbol::index("i", *divisor);
  space.axes[position] = inner;
  space.axes.insert(space.axes.begin() + static_cast<std::ptrdiff_t>(position), outer);
  const sym::Substitution parts = {{axis, outer * *divisor + inner}};
  space.index = substitute(space.index, parts);
  space.offsets = substitute(space.offsets, parts);
  for (Border& border : space.borders) border.position = substitute(border.position, parts);
  for (Stream& each : space.streams) each.address.offset = substitute(each.address.offset, parts);
  return true;
}

/// Each split is a loop more. Real shuffles of pixels, channels or windows need few.
constexpr std::size_t most_map_axes = 8;

}  // namespace

MapSpace::MapSpace(KernelWriter& writer)
    : axes(writer.kernel.rows),
      index(writer.kernel.index),
      offsets(writer.kernel.offsets),
      borders(writer.kernel.borders),
      streams(streams_of(writer)) {
  for (std::size_t position = 0; position < axes.size() && axes.size() < most_map_axes;) {
    if (!split_axis(*this, position)) ++position;
  }
}

}  // namespace plait::schedule::cpu
