#include "comparison.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "elements.hpp"
#include "text.hpp"

namespace plait::cli {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

Number allowed_distance(Number expected, DType dtype, Tolerance tolerance) {
  if (!is_float(dtype) || !std::isfinite(expected)) return 0;
  return tolerance.absolute + tolerance.relative * std::abs(expected);
}

std::string index_text(std::int64_t position, const std::vector<std::int64_t>& shape) {
  std::vector<std::int64_t> index(shape.size());
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    index[axis] = position % shape[axis];
    position /= shape[axis];
  }
  return fmt::format("[{}]", fmt::join(index, ", "));
}

}  // namespace

Comparison compare(const Array& actual, const Array& expected, Tolerance tolerance) {
  const DType dtype = expected.dtype();
  if (actual.dtype() != dtype || actual.shape() != expected.shape()) {
    return {infinity, fmt::format("expected {}, got {}", type_text(expected), type_text(actual))};
  }

  Comparison result;
  std::int64_t wrong_count = 0;
  std::int64_t most_wrong = 0;
  Number largest_excess = 0;
  for (std::int64_t position = 0; position < expected.size(); ++position) {
    const Number wanted = element(expected, position);
    const Number error = distance(element(actual, position), wanted);
    result.worst_error = std::max(result.worst_error, static_cast<double>(error));
    const Number excess = error - allowed_distance(wanted, dtype, tolerance);
    if (excess > 0) ++wrong_count;
    if (excess > largest_excess) {
      largest_excess = excess;
      most_wrong = position;
    }
  }
  if (wrong_count > 0) {
    constexpr int digits = 9;  // Enough to tell any two f32 values apart.
    result.complaint =
        fmt::format("{} of {} elements differ; at {}, expected {}, got {}", wrong_count,
                    expected.size(), index_text(most_wrong, expected.shape()),
                    element_text(element(expected, most_wrong), dtype, digits),
                    element_text(element(actual, most_wrong), dtype, digits));
  }
  return result;
}

}  // namespace plait::cli
