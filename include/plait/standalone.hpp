#pragma once

#include <plait/executable.hpp>
#include <plait/export.hpp>
#include <plait/model.hpp>

#include <filesystem>
#include <string>

namespace plait {

struct StandaloneOptions {
  /// A triple for Linux on x86-64 or AArch64, and a CPU as LLVM names it. Without either, the code
  /// is for this machine. With only a triple, it is for x86-64-v3 or for any AArch64.
  std::string target = {};
  std::string cpu = {};
  /// Keeps the weights at their original size, where packing them for speed would add to it.
  bool compact = false;
  /// Here, `threads` is the most that a call can use, and 0 means 16.
  CompileOptions compile = {};
};

/// Writes the C header `folder/NAME.h` and the static library `folder/libNAME.a`, which holds the
/// model's code and weights and needs only libc and libm. `name` is a C identifier.
PLAIT_API void compile_standalone(const Model& model, const std::filesystem::path& folder,
                                  const std::string& name, const StandaloneOptions& options = {});

}  // namespace plait
