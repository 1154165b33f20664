#pragma once

#include <bit>
#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace plait::platform {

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

  enum class Scope : std::uint8_t {
    /// Only Plait sees its symbols.
    local,
    /// Its plug-ins see them too, and Plait takes the definitions that the rest of the process
    /// uses. A program that links the library has its own copies of the variables that it names.
    global,
  };

  /// Loads the first of `files` that it can. If none, it throws an `Error` that starts with `what`.
  DynamicLibrary(std::string what, const std::vector<std::string>& files,
                 Scope scope = Scope::local);

  /// Throws `Error` if the library lacks it.
  Address operator[](const char* symbol) const;
  /// Where the file is that was loaded.
  [[nodiscard]] std::filesystem::path folder() const;

 private:
  std::string what_;
  Scope scope_;
  void* handle_ = nullptr;
};

/// Whether any of `files` loads.
bool can_load(const std::vector<std::string>& files);
/// Null unless it is defined by the program, a global library, or a library that Plait links.
DynamicLibrary::Address symbol_of_process(const char* symbol);

}  // namespace plait::platform
