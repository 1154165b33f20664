#pragma once

#include <bit>
#include <string>
#include <vector>

namespace plait::backend {

/// A library that Plait loads only when it is asked for, and never unloads.
class DynamicLibrary {
 public:
  /// Becomes a pointer of any type.
  struct Address {
    void* value;

    template <class T>
    operator T*() const {  // NOLINT(google-explicit-constructor)
      return std::bit_cast<T*>(value);
    }
  };

  /// Loads the first of `files` that it can. If none, it throws an `Error` that starts with `what`.
  /// A library with plug-ins of its own must be global.
  DynamicLibrary(std::string what, const std::vector<std::string>& files, bool is_global = false);

  /// Throws `Error` if the library lacks it.
  Address operator[](const char* symbol) const;

 private:
  std::string what_;
  void* handle_ = nullptr;
};

}  // namespace plait::backend
