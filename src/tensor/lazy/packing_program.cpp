#include "tensor/lazy/packing_program.hpp"

#include <algorithm>
#include <cmath>

#include "tensor/lazy/weight_arguments.hpp"
#include "transform/places/places.hpp"

namespace plait::tensor {
namespace {

using Ids = std::vector<std::uint64_t>;

/// Fewer are packed in some microseconds, which would take too many calls to repay a compilation.
constexpr std::size_t least_bytes_to_pack = 256 << 10;
/// So many sets of weights may take turns, and still be known when they come again.
constexpr std::size_t remembered_calls = 32;
/// Each variant waits for so many times more calls than the one before, so there are never many.
constexpr int variant_backoff = 8;
/// A pack that made room for another program's is made again only after so many calls, so programs
/// that take turns do not pack at each.
constexpr int calls_before_repacking = 16;
/// At the most, a set of weights waits so many calls for a pack of its own.
constexpr std::int64_t most_patience = 256;

/// Whether to pack `wanted` bytes where `packed` are already. A thirtieth is not worth another
/// pack.
bool is_gain(std::size_t wanted, std::size_t packed) {
  return wanted >= packed + std::max(least_bytes_to_pack, wanted / 30);
}

Ids common_values(Ids a, const Ids& b) {
  for (std::size_t i = 0; i < a.size(); ++i) {
    if (a[i] != b[i]) a[i] = 0;
  }
  return a;
}

bool has_values(const Ids& given, const Ids& values) {
  return std::ranges::equal(values, given,
                            [](auto value, auto id) { return value == 0 || value == id; });
}

bool has_positions(const Ids& given, const Ids& values) {
  return std::ranges::equal(values, given,
                            [](auto value, auto id) { return value == 0 || id != 0; });
}

std::vector<driver::InPlace> each_in_place(const std::vector<int>& positions) {
  std::vector<driver::InPlace> pairs;
  pairs.reserve(positions.size());
  for (const int position : positions) pairs.push_back({position, position});
  return pairs;
}

}  // namespace

PackingProgram::PackingProgram(std::shared_ptr<const ir::Function> f, CompileOptions options,
                               const std::vector<int>& updated,
                               const std::vector<int>& differentiated,
                               const std::vector<int>& parts)
    : function_(std::move(f)), options_(std::move(options)), in_place_(each_in_place(updated)) {
  // Only the CPU's GEMMs pack their operands.
  if (options_.device != Device::cpu || transform::has_places(*function_)) return;
  for (const int position : weight_arguments(*function_, differentiated)) {
    if (std::ranges::count(updated, position) > 0) continue;
    const ir::Type& type = function_->parameters()[position].type();
    weights_.push_back(position);
    is_part_.push_back(std::ranges::count(parts, position) > 0);
    weight_bytes_.push_back(type.elements().offset() * byte_size(type.dtype));
  }
  if (!is_gain(bytes_of(Ids(weights_.size(), 1)), 0)) weights_.clear();
}

std::vector<Array> PackingProgram::run(const Cells& cells, const std::vector<Array>& arguments) {
  const std::shared_ptr<const Program> packed =
      weights_.empty() ? nullptr : find_or_pack(cells, arguments);
  return (packed != nullptr ? *packed : plain()).run(arguments);
}

const Program& PackingProgram::plain() {
  const std::lock_guard lock(plain_mutex_);
  if (!plain_) plain_.emplace(*function_, options_, in_place_);
  return *plain_;
}

std::shared_ptr<const Program> PackingProgram::find_or_pack(const Cells& cells,
                                                            const std::vector<Array>& arguments) {
  Ids given(weights_.size());
  std::ranges::transform(weights_, given.begin(), [&](int i) {
    return cells[i]->source == Cell::Source::foreign ? 0 : cells[i]->value->id();
  });
  const std::lock_guard lock(mutex_);
  Ids wanted = repeated(given);

  std::erase_if(packs_, [&](Packed& packed) {
    return packed.pack->last_use() == 0 &&
           (!has_values(given, packed.values) || ++packed.missed > calls_before_repacking);
  });
  const Packed* best = nullptr;
  for (const Packed& packed : packs_) {
    if (!has_values(given, packed.values)) continue;
    if (best == nullptr || bytes_of(packed.values) > bytes_of(best->values)) best = &packed;
  }
  std::shared_ptr<const Program> program = best != nullptr ? best->pack->use() : nullptr;
  const std::size_t packed_bytes = best != nullptr ? bytes_of(best->values) : 0;
  if (!is_gain(bytes_of(wanted), packed_bytes)) return program;

  // Sets that differ in a few weights, as one base with several adapters does, share a pack of what
  // they have in common. A set gets its own only by coming many times in a row.
  const auto rival = std::ranges::find_if(packs_, [&](const Packed& packed) {
    return 2 * bytes_of(common_values(wanted, packed.values)) > bytes_of(wanted);
  });
  if (rival != packs_.end() && streak_ < patience_) wanted = common_values(wanted, rival->values);
  const Variant* variant = is_gain(bytes_of(wanted), packed_bytes) ? variant_for(wanted) : nullptr;
  if (variant == nullptr || !is_gain(bytes_of(variant->weights), packed_bytes)) return program;
  if (rival != packs_.end()) {
    packs_.erase(rival);
    patience_ = std::min(2 * patience_, most_patience);
  }
  program = nullptr;  // Its memory is free for the new pack.
  return pack(*variant, cells, arguments);
}

PackingProgram::Ids PackingProgram::repeated(const Ids& given) {
  Ids seen(given.size());
  for (std::size_t i = 0; i < given.size(); ++i) {
    const auto had_it = [&](const Ids& call) { return call[i] == given[i]; };
    if (is_part_[i] || std::ranges::any_of(recent_calls_, had_it)) seen[i] = given[i];
  }
  if (recent_calls_.empty() || recent_calls_.front() != given) recent_calls_.push_front(given);
  if (recent_calls_.size() > remembered_calls) recent_calls_.pop_back();
  streak_ = seen == last_repeated_ ? streak_ + 1 : 0;
  last_repeated_ = seen;
  return seen;
}

const PackingProgram::Variant* PackingProgram::variant_for(const Ids& wanted) {
  const Variant* best = nullptr;
  for (const Variant& variant : variants_) {
    if (!has_positions(wanted, variant.weights)) continue;
    if (best == nullptr || bytes_of(variant.weights) > bytes_of(best->weights)) best = &variant;
  }
  const bool serves = best != nullptr && !is_gain(bytes_of(wanted), bytes_of(best->weights));
  if (serves || calls_to_wait_-- > 0) return best;

  std::vector<int> positions;
  for (std::size_t i = 0; i < wanted.size(); ++i) {
    if (wanted[i] != 0) positions.push_back(weights_[i]);
  }
  variants_.push_back({wanted, Preparer(*function_, options_, std::move(positions), in_place_)});
  calls_to_wait_ = std::llround(std::pow(variant_backoff, variants_.size()));
  return &variants_.back();
}

std::shared_ptr<const Program> PackingProgram::pack(const Variant& variant, const Cells& cells,
                                                    const std::vector<Array>& arguments) {
  auto program = std::make_shared<const Program>(variant.preparer.prepare(arguments));
  Packed packed = {Ids(weights_.size()), std::make_shared<Pack>(program)};
  for (std::size_t i = 0; i < weights_.size(); ++i) {
    if (variant.weights[i] == 0) continue;
    const Elements& value = *cells[weights_[i]]->value;
    packed.values[i] = value.id();
    value.add_pack(packed.pack);
  }
  packs_.push_back(std::move(packed));
  return program;
}

std::size_t PackingProgram::bytes_of(const Ids& ids) const {
  std::size_t bytes = 0;
  for (std::size_t i = 0; i < ids.size(); ++i) bytes += ids[i] != 0 ? weight_bytes_[i] : 0;
  return bytes;
}

}  // namespace plait::tensor
