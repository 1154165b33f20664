#include "platform/dynamic_library.hpp"

#include <dlfcn.h>
#include <link.h>
#include <plait/error.hpp>

#include <algorithm>

namespace plait::platform {

DynamicLibrary::DynamicLibrary(std::string what, const std::vector<std::string>& files, Scope scope)
    : what_(std::move(what)), scope_(scope) {
  std::string reason;
  for (const std::string& file : files) {
    handle_ = dlopen(file.c_str(), RTLD_NOW | (scope == Scope::global ? RTLD_GLOBAL : RTLD_LOCAL));
    if (handle_ != nullptr) return;
    const char* const error = dlerror();
    if (reason.empty()) reason = error;
  }
  throw Error(what_ + " cannot be loaded: " + reason);
}

DynamicLibrary::Address DynamicLibrary::operator[](const char* symbol) const {
  void* const address = dlsym(scope_ == Scope::global ? RTLD_DEFAULT : handle_, symbol);
  if (address == nullptr) throw Error(what_ + " is too old: it lacks " + symbol);
  return {address};
}

std::filesystem::path DynamicLibrary::folder() const {
  const link_map* entry = nullptr;
  dlinfo(handle_, RTLD_DI_LINKMAP, static_cast<void*>(&entry));
  return std::filesystem::path(entry->l_name).parent_path();
}

bool can_load(const std::vector<std::string>& files) {
  return std::ranges::any_of(
      files, [](const std::string& file) { return dlopen(file.c_str(), RTLD_NOW) != nullptr; });
}

DynamicLibrary::Address symbol_of_process(const char* symbol) {
  return {dlsym(RTLD_DEFAULT, symbol)};
}

}  // namespace plait::platform
