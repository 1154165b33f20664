#include <plait/tensor.hpp>

#include <ostream>

#include "tensor/lazy/history.hpp"

namespace plait {
namespace {

/// A tensor with more elements shows only the ends of each long axis.
constexpr std::int64_t whole_elements = 200;
constexpr std::int64_t edge_positions = 3;

/// The part of `array` from `axis` on, which has `count` elements and starts at `first`.
std::string part_text(const Array& array, std::size_t axis, std::int64_t first,
                      std::int64_t count) {
  if (axis == array.shape().size()) return to_string(element(array, first));
  if (count == 0) return "[]";
  const std::int64_t extent = array.shape()[axis];
  const std::int64_t stride = count / extent;
  const bool abridged = array.size() > whole_elements && extent > 2 * edge_positions;
  const bool innermost = axis + 1 == array.shape().size();
  const std::string separator = innermost ? ", " : ",\n" + std::string(axis + 1, ' ');
  std::string text = "[";
  for (std::int64_t i = 0; i < extent; ++i) {
    if (i > 0) text += separator;
    if (abridged && i == edge_positions) {
      text += "..." + separator;
      i = extent - edge_positions;
    }
    text += part_text(array, axis + 1, first + (i * stride), stride);
  }
  return text + "]";
}

}  // namespace

std::string to_string(const Tensor& x) {
  const std::string type = fmt::format("{}{}", to_string(x.dtype()), to_string(x.shape()));
  if (tensor::cell_of(x)->trace != nullptr) return type + " (traced)";
  const Array array = x.to_array(Where());
  return type + (x.rank() > 1 ? "\n" : " ") + part_text(array, 0, 0, array.size());
}

std::ostream& operator<<(std::ostream& out, const Tensor& x) { return out << to_string(x); }

}  // namespace plait
