#pragma once

// IWYU pragma: begin_exports
#include <plait/array.hpp>
#include <plait/dtype.hpp>
#include <plait/error.hpp>
#include <plait/executable.hpp>
#include <plait/model.hpp>
#include <plait/npy.hpp>
// IWYU pragma: end_exports
