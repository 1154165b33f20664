#include "driver/weights/packer.hpp"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstring>
#include <map>
#include <utility>

#include "base/memory.hpp"
#include "driver/debug.hpp"
#include "formats/held_pages.hpp"
#include "ir/arguments.hpp"
#include "runtime/cores.hpp"
#include "runtime/thread_pool.hpp"

namespace plait::driver {
namespace {

/// Each thread that copies a weight has this much of it in memory twice.
constexpr std::size_t copied_piece_bytes = std::size_t{2} << 20;
/// A smaller weight, such as a bias, is read so often that an aligned copy pays.
constexpr std::size_t least_shared_bytes = 16 << 10;

/// Whether kernels can read a kept weight where it lies. A snapshot never changes, as a caller's
/// memory may. A small weight would be left on small pages.
bool can_stay(const Array& weight) {
  return weight.bytes() > copied_piece_bytes &&
         std::bit_cast<std::uintptr_t>(weight.data()) % buffer_alignment == 0 &&
         hold_only(memory_of(weight)) != nullptr;
}

Array without_memory(const Array& like) { return Array::view(like.dtype(), like.shape(), nullptr); }

/// Gives memory to those of `arrays` that have none. As parts of one block they lie on huge pages,
/// however small they are, which spares packing most of its faults and each call many misses of the
/// TLB.
void allocate_together(std::vector<Array>& arrays) {
  std::size_t total = 0;
  for (const Array& array : arrays) {
    if (array.data() == nullptr) total += aligned_size(array.bytes());
  }
  const std::shared_ptr<void> block = allocate_bytes(total);
  const auto* next = static_cast<const std::byte*>(block.get());
  for (Array& array : arrays) {
    if (std::as_const(array).data() != nullptr) continue;
    array = Array::view(array.dtype(), array.shape(), next, block);
    next += aligned_size(array.bytes());
  }
}

std::span<std::byte> room_of(Array& array) {
  return {static_cast<std::byte*>(array.data()), array.bytes()};
}

/// Lets go of `sources` piece by piece.
void copy_all(std::vector<Array> sources, std::span<Array> targets, int threads) {
  struct Piece {
    ByteSpan source;
    std::byte* target;
    Owner owner;
  };
  std::vector<Piece> pieces;
  bool has_large_source = false;
  for (std::size_t i = 0; i < sources.size(); ++i) {
    const auto whole = std::make_shared<const Array>(std::move(sources[i]));
    const ByteSpan source = memory_of(*whole);
    if (source.data() == std::as_const(targets[i]).data()) continue;
    has_large_source |= source.size() > copied_piece_bytes;
    for (std::size_t at = 0; at < source.size(); at += copied_piece_bytes) {
      const ByteSpan part = source.subspan(at, std::min(copied_piece_bytes, source.size() - at));
      pieces.push_back({part, room_of(targets[i]).data() + at, hold_only(part, whole)});
    }
  }
  const auto copy = [&](std::int64_t i, int /*worker*/) {
    Piece& piece = pieces[i];
    std::memcpy(piece.target, piece.source.data(), piece.source.size());
    piece.owner = nullptr;
  };
  runtime::parallel_for(std::ssize(pieces), has_large_source ? threads : 1, copy);
}

std::vector<Array> weights_at(const std::vector<int>& positions, const std::vector<Array>& all) {
  std::vector<Array> chosen;
  chosen.reserve(positions.size());
  for (const int position : positions) chosen.push_back(all.at(position));
  return chosen;
}

}  // namespace

Packer::Packer(std::optional<Compiled> code, optimize::WeightRoutes routes, bool shares_weights)
    : routes_(std::move(routes)), shares_weights_(shares_weights) {
  if (!code) return;
  result_types_ = code->result_types;
  unread_from_ = code->schedule.unread_from;
  program_.emplace(std::move(*code));
}

Packed Packer::pack(std::vector<Array> weights, int threads) const {
  std::vector<Array> prepared = weights_at(routes_.prepared, weights);
  std::vector<Array> kept = weights_at(routes_.kept, weights);
  weights.clear();

  Packed packed;
  packed.reserve(result_types_.size() + kept.size());
  for (const ir::Type& type : result_types_) {
    packed.push_back(Array::view(type.dtype, ir::evaluate(type.shape, {}), nullptr));
  }
  for (const Array& weight : kept) {
    const bool is_shared = shares_weights_ && weight.bytes() >= least_shared_bytes;
    packed.push_back(is_shared || can_stay(weight) ? weight : without_memory(weight));
  }
  if (packed.empty()) return packed;
  allocate_together(packed);

  // The copies come last, as they alone never have a whole weight in memory twice.
  run_prepare(std::move(prepared), std::span(packed).first(result_types_.size()), threads);
  copy_all(std::move(kept), std::span(packed).subspan(result_types_.size()),
           threads > 0 ? threads : runtime::available_cores());
  return packed;
}

void Packer::run_prepare(std::vector<Array> arguments, std::span<Array> results,
                         int threads) const {
  if (!program_) return;
  // These are the owners, and the call gets mere views.
  std::multimap<int, Array> until_site;
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    const Array& owner = until_site.emplace(unread_from_.at(i), std::move(arguments[i]))->second;
    arguments[i] = Array::view(owner.dtype(), owner.shape(), owner.data());
  }
  RunOptions options;
  for (Array& result : results) options.outputs.push_back(room_of(result));
  Profile timings;
  Profile* const profile = is_debugging(Debug::graph) ? &timings : nullptr;
  program_->run({}, arguments, threads, options, profile, [&](int site) {
    until_site.erase(until_site.begin(), until_site.upper_bound(site));
  });
  debug(Debug::graph, [&] { return to_string(timings); });
}

}  // namespace plait::driver
