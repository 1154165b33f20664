#include "optimize/weights/unpacking.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <map>
#include <span>
#include <unordered_set>
#include <utility>

#include "ir/build.hpp"
#include "optimize/weights/shuffled_bits.hpp"

namespace plait::optimize {
namespace {

using ir::Value;
using ByteCounts = std::vector<std::int64_t>;

/// A smaller weight has too few pages of its own to be worth freeing.
constexpr std::int64_t least_unpacked_bytes = 16 << 10;

/// The extents of `x`, and then the bytes of an element.
ByteCounts byte_extents(const Value& x) {
  ByteCounts extents = ir::static_extents(x.shape()).value();
  extents.push_back(static_cast<std::int64_t>(byte_size(x.dtype())));
  return extents;
}

/// The step that changes nothing of `x`.
UnpackStep all_of(const Value& x) {
  UnpackStep step = {.extents = byte_extents(x)};
  step.strides.assign(step.extents.size(), 1);
  for (std::size_t axis = step.extents.size() - 1; axis > 0; --axis) {
    step.strides[axis - 1] = step.strides[axis] * step.extents[axis];
  }
  return step;
}

UnpackStep with_axes_in_order(UnpackStep step, const ir::AxisList& order) {
  step.extents = ir::pick(step.extents, order);
  step.strides = ir::pick(step.strides, order);
  return step;
}

/// The step from `whole` to the `part` that lies in it at `starts`.
UnpackStep part_at(const Value& whole, const Value& part, const ByteCounts& starts) {
  UnpackStep step = all_of(whole);
  step.extents = byte_extents(part);
  for (std::size_t i = 0; i < starts.size(); ++i) step.offset += starts[i] * step.strides[i];
  return step;
}

/// The step from `words` to the bytes that they are made of.
UnpackStep bytes_in(const Value& words, const ShuffledBits& shuffle) {
  ir::AxisList order = ir::other_axes(words.rank(), {});
  order.insert(order.begin() + shuffle.axis + 1, words.rank());
  UnpackStep step = with_axes_in_order(all_of(words), order);
  step.bit_places = shuffle.places;
  step.flipped_bits = shuffle.flipped;
  return step;
}

/// Walks back from packed values, through the nodes that lose nothing.
class UnpackingFinder {
 public:
  /// `way` leads from a packed value to `x`.
  void visit(const Value& x, Unpacking way) {
    if (!is_static(x) || !seen_.insert(x).second) return;
    const auto go_on = [&](const Value& earlier, UnpackStep step) {
      Unpacking longer = way;
      longer.steps.push_back(std::move(step));
      visit(earlier, std::move(longer));
    };
    if (const auto* leaf = x.as<ir::Weight>()) {
      way.weight = leaf->position;
      const UnpackStep whole = all_of(x);
      if (whole.extents[0] * whole.strides[0] >= least_unpacked_bytes) {
        found.try_emplace(leaf->position, std::move(way));
      }
    } else if (!std::ranges::all_of(x.node->operands(), is_static)) {
      return;
    } else if (x.as<ir::Reshape>() != nullptr || x.as<ir::Bitcast>() != nullptr) {
      visit(x.operand(0), std::move(way));
    } else if (const auto* permute = x.as<ir::Permute>()) {
      const ir::AxisList order = ir::joined(ir::inverse_permutation(permute->order), {x.rank()});
      go_on(x.operand(0), with_axes_in_order(all_of(x), order));
    } else if (const auto* pad = x.as<ir::Pad>()) {
      if (only_adds(pad->before) && only_adds(pad->after)) {
        go_on(x.operand(0), part_at(x, x.operand(0), ir::static_extents(pad->before).value()));
      }
    } else if (const auto* concat = x.as<ir::Concat>()) {
      ByteCounts starts(x.rank(), 0);
      for (const Value& part : x.node->operands()) {
        go_on(part, part_at(x, part, starts));
        starts[concat->axis] += byte_extents(part)[concat->axis];
      }
    } else if (const std::optional<ShuffledBits> shuffle = as_shuffled_bits(x)) {
      go_on(shuffle->bytes, bytes_in(x, *shuffle));
    }
  }

  std::map<int, Unpacking> found;

 private:
  static bool is_static(const Value& x) { return ir::static_extents(x.shape()).has_value(); }
  static bool only_adds(const std::vector<ir::Expr>& counts) {
    return std::ranges::all_of(counts,
                               [](const ir::Expr& n) { return n.constant().value_or(-1) >= 0; });
  }

  std::unordered_set<Value> seen_;
};

Array with_bits_in_order(const Array& words, const UnpackStep& step) {
  // What each value of each byte of a word adds to the result.
  std::array<std::array<std::uint32_t, 256>, 4> shares = {};
  for (std::size_t bit = 0; bit < step.bit_places.size(); ++bit) {
    const int place = step.bit_places[bit];
    for (std::uint32_t byte = 0; byte < 256; ++byte) {
      shares.at(place / 8)[byte] |= (byte >> (place % 8) & 1) << bit;
    }
  }
  Array result = words.copy();
  for (auto& word : std::span(static_cast<std::uint32_t*>(result.data()), result.bytes() / 4)) {
    const std::uint32_t x = word ^ step.flipped_bits;
    word = shares[0][x & 255] | shares[1][x >> 8 & 255] | shares[2][x >> 16 & 255] |
           shares[3][x >> 24];
  }
  return result;
}

/// Copies runs of `run` bytes, and gives the end of what it wrote.
std::byte* copy_strided(const std::byte* from, std::byte* to, std::span<const std::int64_t> extents,
                        const std::int64_t* strides, std::int64_t run) {
  if (extents.empty()) return std::copy_n(from, run, to);
  const std::int64_t count = extents.front();
  const bool has_single_floats = extents.size() == 1 && run == sizeof(float);
  for (std::int64_t i = 0; i < count; ++i, from += *strides) {
    if (has_single_floats) {  // As in a transposed matrix. A fixed size spares a call.
      std::memcpy(to, from, sizeof(float));
      to += sizeof(float);
    } else {
      to = copy_strided(from, to, extents.subspan(1), strides + 1, run);
    }
  }
  return to;
}

Array strided_copy(const Array& input, const UnpackStep& step) {
  std::int64_t run = 1;
  std::size_t rank = step.extents.size();
  while (rank > 0 && (step.strides[rank - 1] == run || step.extents[rank - 1] == 1)) {
    run *= step.extents[--rank];
  }
  const std::span outer = std::span(step.extents).first(rank);
  std::int64_t bytes = run;
  for (const std::int64_t extent : outer) bytes *= extent;
  Array output = Array::allocate(DType::u8, {bytes});
  copy_strided(static_cast<const std::byte*>(input.data()) + step.offset,
               static_cast<std::byte*>(output.data()), outer, step.strides.data(), run);
  return output;
}

}  // namespace

std::vector<Unpacking> find_unpackings(const std::vector<Value>& packed) {
  UnpackingFinder finder;
  for (int i = 0; i < std::ssize(packed); ++i) finder.visit(packed[i], {.packed = i});
  std::vector<Unpacking> unpackings;
  unpackings.reserve(finder.found.size());
  for (auto& [weight, unpacking] : finder.found) unpackings.push_back(std::move(unpacking));
  return unpackings;
}

Array unpack(Array packed, const std::vector<UnpackStep>& steps) {
  for (const UnpackStep& step : steps) {
    if (!step.bit_places.empty()) packed = with_bits_in_order(packed, step);
    packed = strided_copy(packed, step);
  }
  return packed;
}

}  // namespace plait::optimize
