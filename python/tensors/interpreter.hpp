#pragma once

// What tensors need of the interpreter: the user's line, and care for the GIL.
//
// The library's locks come before the GIL. So no thread waits for the GIL to free a Python object:
// it may hold a lock then, for which the GIL's holder is waiting.

#include <nanobind/nanobind.h>
#include <plait/bindings.hpp>

#include <memory>
#include <optional>
#include <string>

namespace nb = nanobind;

namespace plait::python {

/// From now on, errors and nodes name the innermost Python line outside the package, and
/// signal handlers run during a long call.
void connect_to_library();

/// Throws an `Error` that starts with that line.
[[noreturn]] void fail(const std::string& message);
/// The same, as a `TypeError`.
[[noreturn]] void fail_type(const std::string& message);

/// Releases the GIL for its lifetime, around whatever may compile or run. It is a `nb::call_guard`
/// too. Errors still name the Python line.
class Unlocked {
 public:
  Unlocked();
  Unlocked(const Unlocked&) = delete;
  Unlocked& operator=(const Unlocked&) = delete;
  ~Unlocked();

 private:
  detail::ScriptLine outer_line_;
  std::optional<nb::gil_scoped_release> released_;
};

template <class F>
auto without_gil(const F& f) {
  const Unlocked unlocked;
  return f();
}

/// Has `destroy(pointer)` called soon, with the GIL. Any thread may ask, with any lock held.
void destroy_later(const void* pointer, void (*destroy)(const void*));

/// `value`, which holds Python objects, in a pointer that the library may drop at any time.
template <class T>
std::shared_ptr<const T> share_with_library(T value) {
  return {std::make_unique<T>(std::move(value)).release(), [](const T* pointer) {
            destroy_later(pointer, [](const void* kept) {
              std::default_delete<const T>()(static_cast<const T*>(kept));
            });
          }};
}

/// An attribute of a module, for a `static`: the reference is never released.
nb::handle imported(const char* module, const char* name);

/// "list", or "numpy.ndarray".
std::string class_name(nb::handle value);

}  // namespace plait::python
