#pragma once

#include "formats/onnx/call.hpp"

namespace plait::onnx {

/// Joins `parts` along an axis that may count from the end. As in ONNX Runtime, a part that is
/// empty on that axis may have any other extents: results are often gathered from such a
/// placeholder.
Value concat_parts(Call& call, Values parts, std::int64_t stated_axis);

}  // namespace plait::onnx
