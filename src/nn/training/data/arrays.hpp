#pragma once

// Loops over arrays of any dtype, quick enough for all of a model's weights.

#include <plait/array.hpp>

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace plait::training {

/// `count` elements from row-major position `first` on.
std::vector<double> numbers_of(const Array& array, std::int64_t first, std::int64_t count);

/// The position of the first element that is not a whole number from `lowest` to `highest`.
std::optional<std::int64_t> find_not_whole_within(const Array& array, double lowest,
                                                  double highest);

/// Always in new memory. An integer dtype must hold every element, and f16 and bf16 come from f32.
Array converted(const Array& array, DType dtype);

Array zeros(DType dtype, std::vector<std::int64_t> shape);

/// Those positions of the first axis. An array of a single row gives it for every position.
Array take_rows(const Array& array, std::span<const std::int64_t> rows);

/// Whether a float of `trained` is NaN or infinite, and is not what `stored` has in its place: a
/// mask may have been infinite from the start.
bool has_diverged(const Array& trained, const Array& stored);

}  // namespace plait::training
