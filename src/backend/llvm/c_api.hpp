#pragma once

// LLVM's C interface is all that generating and loading code needs, and its headers compile in a
// fraction of the time of the C++ ones.

#include <llvm-c/Core.h>
#include <llvm-c/Error.h>

#include <exception>
#include <memory>
#include <string>
#include <string_view>

#include "base/error.hpp"

namespace plait::backend {

/// LLVM is built without exceptions, so one that passes through its code leaves its objects half
/// changed. Those are abandoned, as disposing of them could crash.
template <class Object>
struct Disposer {
  void (*dispose)(Object*) = nullptr;
  int exceptions = std::uncaught_exceptions();

  void operator()(Object* object) const {
    if (std::uncaught_exceptions() == exceptions) dispose(object);
  }
};

template <class Object>
using Owned = std::unique_ptr<Object, Disposer<Object>>;

template <class Object>
Owned<Object> own(Object* object, void (*dispose)(Object*)) {
  return {object, {dispose}};
}

template <class Object, class... Arguments>
Owned<Object> make_owned(Arguments... arguments) {
  return own<Object>(std::make_unique<Object>(arguments...).release(),
                     [](Object* done) { std::default_delete<Object>()(done); });
}

inline std::string take_message(char* message) { return own(message, LLVMDisposeMessage).get(); }

/// Throws if there is an `error`.
inline void check(LLVMErrorRef error, std::string_view action) {
  if (error == nullptr) return;
  const std::string message = own(LLVMGetErrorMessage(error), LLVMDisposeErrorMessage).get();
  fail("cannot {}: {}", action, message);
}

/// Registers the targets, and makes LLVM throw where it would end the process: `std::bad_alloc`
/// when it runs out of memory, and `Error` for any other fault.
void start_llvm();

}  // namespace plait::backend
