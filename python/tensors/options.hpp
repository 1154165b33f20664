#pragma once

#include <nanobind/nanobind.h>
#include <plait/executable.hpp>

#include <string>

namespace plait::python {

/// "cpu", "reference", "opencl" or "cuda". Throws for any other.
Device device_named(const std::string& name);

/// `options`, with the fields that `changes` names. Throws for a name that is no option.
CompileOptions changed_options(CompileOptions options, const nanobind::dict& changes);

}  // namespace plait::python
