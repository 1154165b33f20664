#pragma once

#include <plait/model.hpp>

#include "formats/onnx/proto/source.hpp"

namespace plait::onnx {

/// For a model that has been imported. A property that is damaged is left out.
Metadata read_metadata(const Source& source);

}  // namespace plait::onnx
