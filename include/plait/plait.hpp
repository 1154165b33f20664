#pragma once

// IWYU pragma: begin_exports
#include <plait/array.hpp>
#include <plait/attributes.hpp>
#include <plait/axis.hpp>
#include <plait/compute_type.hpp>
#include <plait/control.hpp>
#include <plait/custom.hpp>
#include <plait/declarations.hpp>
#include <plait/device.hpp>
#include <plait/dtype.hpp>
#include <plait/error.hpp>
#include <plait/executable.hpp>
#include <plait/gguf.hpp>
#include <plait/graph.hpp>
#include <plait/model.hpp>
#include <plait/narrow.hpp>
#include <plait/nn.hpp>
#include <plait/npy.hpp>
#include <plait/ops.hpp>
#include <plait/optimizers.hpp>
#include <plait/place.hpp>
#include <plait/ranks.hpp>
#include <plait/rewrite.hpp>
#include <plait/safetensors.hpp>
#include <plait/save.hpp>
#include <plait/show.hpp>
#include <plait/standalone.hpp>
#include <plait/state.hpp>
#include <plait/symbols.hpp>
#include <plait/tensor.hpp>
#include <plait/trace.hpp>
#include <plait/train.hpp>
#include <plait/transforms.hpp>
#include <plait/tree.hpp>
// IWYU pragma: end_exports
