#pragma once

#include <nanobind/nanobind.h>

#include <exception>

namespace plait::python {

/// The library's exception that became `raised`, if that is the last `plait.Error` of this thread.
/// Otherwise null. The library tells kinds of `Error` apart that Python does not.
std::exception_ptr origin_of(const nanobind::python_error& raised);

}  // namespace plait::python
