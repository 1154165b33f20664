#include "driver/weights/packer.hpp"

#include <algorithm>
#include <cstring>
#include <map>
#include <utility>

#include "base/memory.hpp"
#include "driver/debug.hpp"
#include "formats/mapped_pages.hpp"
#include "ir/arguments.hpp"
#include "runtime/cores.hpp"
#include "runtime/thread_pool.hpp"

namespace plait::driver {
namespace {

/// Each thread that copies has about this much of a file resident.
constexpr std::size_t copied_piece_bytes = std::size_t{2} << 20;

/// Gives each of `arrays` memory. As parts of one block they lie on huge pages, however small they
/// are, which spares packing most of its faults and each call many misses of the TLB.
void allocate_together(std::vector<Array>& arrays) {
  std::size_t total = 0;
  for (const Array& array : arrays) total += aligned_size(array.bytes());
  const std::shared_ptr<void> block = allocate_bytes(total);
  const auto* next = static_cast<const std::byte*>(block.get());
  for (Array& array : arrays) {
    array = Array::view(array.dtype(), array.shape(), next, block);
    next += aligned_size(array.bytes());
  }
}

std::span<std::byte> room_of(Array& array) {
  return {static_cast<std::byte*>(array.data()), array.bytes()};
}

void copy_all(const std::vector<Array>& sources, std::span<Array> targets, int threads) {
  std::vector<std::pair<std::span<const std::byte>, std::byte*>> pieces;
  for (std::size_t i = 0; i < sources.size(); ++i) {
    const std::span source = memory_of(sources[i]);
    for (std::size_t at = 0; at < source.size(); at += copied_piece_bytes) {
      pieces.emplace_back(source.subspan(at, std::min(copied_piece_bytes, source.size() - at)),
                          room_of(targets[i]).data() + at);
    }
  }
  const auto is_large = [](const Array& array) { return array.bytes() > copied_piece_bytes; };
  if (std::ranges::none_of(sources, is_large)) threads = 1;
  runtime::parallel_for(std::ssize(pieces), threads, [&](std::int64_t piece, int /*worker*/) {
    const auto& [source, target] = pieces[piece];
    std::memcpy(target, source.data(), source.size());
    release_pages(source);
  });
}

std::vector<Array> weights_at(const std::vector<int>& positions, const std::vector<Array>& all) {
  std::vector<Array> chosen;
  chosen.reserve(positions.size());
  for (const int position : positions) chosen.push_back(all.at(position));
  return chosen;
}

/// Runs `program` into `results`, and gives back the pages of its arguments' files after each
/// kernel.
void run_and_release(const Program& program, const std::vector<Array>& arguments,
                     std::span<Array> results, int threads) {
  std::map<const std::byte*, std::span<const std::byte>> files;
  for (const Array& argument : arguments) {
    const std::span file = mapped_file_at(argument.data());
    files.emplace(file.data(), file);
  }
  RunOptions options;
  for (Array& result : results) options.outputs.push_back(room_of(result));
  Profile timings;
  Profile* const profile = is_debugging(Debug::graph) ? &timings : nullptr;
  program.run({}, arguments, threads, options, profile, [&] {
    for (const auto& [start, file] : files) release_pages(file);
  });
  debug(Debug::graph, [&] { return to_string(timings); });
}

}  // namespace

Packer::Packer(std::optional<Compiled> code, optimize::WeightRoutes routes)
    : routes_(std::move(routes)) {
  if (!code) return;
  result_types_ = code->result_types;
  program_.emplace(std::move(*code));
}

Packed Packer::pack(const std::vector<Array>& weights, int threads) const {
  const std::vector<Array> kept = weights_at(routes_.kept, weights);
  Packed packed;
  packed.reserve(result_types_.size() + kept.size());
  for (const ir::Type& type : result_types_) {
    packed.push_back(Array::view(type.dtype, ir::evaluate(type.shape, {}), nullptr));
  }
  packed.insert(packed.end(), kept.begin(), kept.end());
  if (packed.empty()) return packed;
  allocate_together(packed);

  // The copies come last, as they alone never have a whole weight resident twice.
  if (program_) {
    run_and_release(*program_, weights_at(routes_.prepared, weights),
                    std::span(packed).first(result_types_.size()), threads);
  }
  copy_all(kept, std::span(packed).last(kept.size()),
           threads > 0 ? threads : runtime::available_cores());
  return packed;
}

}  // namespace plait::driver
