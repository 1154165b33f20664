#pragma once

#include "schedule/emit/kernel_writer.hpp"
#include "schedule/fusion/image_copy.hpp"

namespace plait::schedule::cpu {

/// Writes the pixels of the copy that are the writer's band, in one task.
void emit_image_band(KernelWriter& writer, const ImageCopy& copy);

}  // namespace plait::schedule::cpu
