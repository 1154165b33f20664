#pragma once

// Memory that is freed page by page. Each of its owners holds some of its pages, and a page goes
// back to the system with the last owner that holds it:
//
//     file      [ graph | weight a | weight b | graph ]
//     a model    ======================================
//     array a            ==========
//     array b                       ==========
//
// Once the model has gone, dropping `a` frees its pages, but for one that `b` begins on. Nothing
// else frees a page, so whoever has an owner of some bytes can always read them.

#include <plait/array.hpp>

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "formats/mapped_file.hpp"

namespace plait {

using ByteSpan = std::span<const std::byte>;
using Owner = std::shared_ptr<const void>;

/// New memory that `fill` has written, with an owner of all of it. Less than a few pages is
/// ordinary memory, which is freed whole. Throws `Error` if there is not enough.
MappedFile allocate_pages(std::size_t size, const std::function<void(std::span<std::byte>)>& fill);

/// An owner of `part` alone, which someone must hold now. For ordinary memory, it is `otherwise`.
Owner hold_only(ByteSpan part, Owner otherwise = nullptr);

/// The same for `whole`, less the pages that lie within one of `gaps`.
Owner hold_all_but(ByteSpan whole, const std::vector<ByteSpan>& gaps, Owner otherwise);

/// An owner of the pages within `gap`. Any that have been freed are filled again from `contents`,
/// which gives the bytes that the gap had. Null for ordinary memory.
Owner hold_again(ByteSpan gap, const std::function<Array()>& contents);

inline bool lies_in(ByteSpan part, ByteSpan whole) {
  return std::less_equal()(whole.data(), part.data()) &&
         std::less_equal()(part.data() + part.size(), whole.data() + whole.size());
}

inline ByteSpan memory_of(const Array& array) {
  return {static_cast<const std::byte*>(array.data()), array.bytes()};
}

/// An array of the type of `like` at `data`, which `owner` keeps. It holds only its own pages.
inline Array view_of_part(const Array& like, const void* data, const Owner& owner) {
  const ByteSpan part(static_cast<const std::byte*>(data), like.bytes());
  return Array::view(like.dtype(), like.shape(), data, hold_only(part, owner));
}

}  // namespace plait
