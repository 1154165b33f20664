#include "formats/onnx/proto/sparse.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/text.hpp"
#include "formats/onnx/weights/write.hpp"
#include "ir/build.hpp"

namespace plait::onnx {

ir::Value to_value(const SparseTensorProto& tensor, Storage& storage) {
  using Extents = std::vector<std::int64_t>;
  const Array values = to_array(tensor.values, storage);
  const Array indices = to_array(tensor.indices, storage);
  // A few bytes of a file must not be able to ask for all of memory.
  if (const Array wanted = Array::view(values.dtype(), tensor.dims, nullptr);
      wanted.bytes() > largest_protobuf) {
    fail("a sparse tensor of {} is too large", type_text(wanted));
  }
  Array dense = Array::allocate(values.dtype(), tensor.dims);
  std::fill_n(static_cast<char*>(dense.data()), dense.bytes(), 0);

  const bool is_flat = indices.shape() == Extents{values.size()};
  const Extents extents = is_flat ? Extents{dense.size()} : tensor.dims;
  if (!is_integer(indices.dtype()) ||
      (!is_flat && indices.shape() != Extents{values.size(), std::ssize(extents)})) {
    fail("the indices {} do not fit {} values of {}", type_text(indices), values.size(),
         type_text(dense));
  }
  std::int64_t next = 0;
  for (std::int64_t i = 0; i < values.size(); ++i) {
    std::int64_t position = 0;
    for (const std::int64_t extent : extents) {
      const std::int64_t index = element(indices, next++).to_integer();
      if (index < 0 || index >= extent) fail("the index {} is out of range for {}", index, extent);
      position = position * extent + index;
    }
    set_element(dense, position, element(values, i));
  }
  return ir::constant(dense);
}

}  // namespace plait::onnx
