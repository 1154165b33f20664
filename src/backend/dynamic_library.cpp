#include "backend/dynamic_library.hpp"

#include <dlfcn.h>

#include "base/error.hpp"

namespace plait::backend {

DynamicLibrary::DynamicLibrary(std::string what, const std::vector<std::string>& files,
                               bool is_global)
    : what_(std::move(what)) {
  std::string reason;
  for (const std::string& file : files) {
    handle_ = dlopen(file.c_str(), RTLD_NOW | (is_global ? RTLD_GLOBAL : RTLD_LOCAL));
    if (handle_ != nullptr) return;
    const char* const error = dlerror();
    if (reason.empty()) reason = error;
  }
  fail("{} cannot be loaded: {}", what_, reason);
}

DynamicLibrary::Address DynamicLibrary::operator[](const char* symbol) const {
  void* const address = dlsym(handle_, symbol);
  if (address == nullptr) fail("{} is too old: it lacks {}", what_, symbol);
  return {address};
}

}  // namespace plait::backend
