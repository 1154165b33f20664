#pragma once

// Large blocks of new memory, which are mostly read from end to end: a model's file, or the state
// of a training run. Their first touch costs more than what is written, so threads share it.

#include <plait/array.hpp>

#include <cstddef>
#include <functional>
#include <span>
#include <vector>

#include "formats/mapped_file.hpp"

namespace plait {

/// Takes a piece of new memory, and its offset in the whole. It must not throw.
using PieceFiller = std::function<void(std::span<std::byte> piece, std::size_t offset)>;

/// `allocate_pages`, with `fill` called for each piece on so many `threads`.
MappedFile fill_pages(std::size_t size, int threads, const PieceFiller& fill);

/// Copies of `copied`, and then zeros with the dtype and shape of each of `cleared`. Each array's
/// pages are freed with it.
std::vector<Array> copies_and_zeros(const std::vector<Array>& copied,
                                    const std::vector<Array>& cleared, int threads);

}  // namespace plait
