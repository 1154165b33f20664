#include <llvm/ExecutionEngine/RuntimeDyld.h>
#include <llvm/Object/ObjectFile.h>
#include <llvm/Support/Memory.h>

#include <algorithm>
#include <bit>
#include <functional>
#include <memory>
#include <new>

#include "backend/llvm/backend.hpp"
#include "backend/llvm/c_api.hpp"
#include "backend/llvm/lower.hpp"
#include "platform/dynamic_library.hpp"

namespace plait::backend {
namespace {

using Pages = llvm::sys::Memory;

/// Linking adds stubs, addresses and padding, but no more for a relocation or a section than twice
/// what its record takes in the file. Pages that stay unused take no memory.
constexpr std::size_t most_loaded_bytes_per_file_byte = 3;

/// One mapping for all the sections of a program. That keeps them within reach of each other's
/// PC-relative addresses, however full the address space is.
class CodeMemory final : public llvm::RuntimeDyld::MemoryManager {
 public:
  explicit CodeMemory(std::size_t bytes) {
    std::error_code error;
    mapping_ = llvm::sys::OwningMemoryBlock(
        Pages::allocateMappedMemory(bytes, nullptr, Pages::MF_READ | Pages::MF_WRITE, error));
    if (error) throw std::bad_alloc();
  }

  std::uint8_t* allocateCodeSection(std::uintptr_t bytes, unsigned alignment, unsigned,
                                    llvm::StringRef) override {
    const std::size_t start = llvm::alignTo(used_, std::max(alignment, 1U));
    used_ = start + bytes;
    if (used_ > mapping_.allocatedSize()) fail("cannot load object code: a section is too large");
    return static_cast<std::uint8_t*>(mapping_.base()) + start;
  }

  /// Generated code has no variables: only the linker writes to these.
  std::uint8_t* allocateDataSection(std::uintptr_t bytes, unsigned alignment, unsigned number,
                                    llvm::StringRef name, bool) override {
    return allocateCodeSection(bytes, alignment, number, name);
  }

  /// No exception passes through generated code.
  void registerEHFrames(std::uint8_t*, std::uint64_t, std::size_t) override {}
  void deregisterEHFrames() override {}

  /// Also flushes the instruction cache, which AArch64 needs.
  bool finalizeMemory(std::string*) override {
    const std::error_code error =
        Pages::protectMappedMemory({mapping_.base(), used_}, Pages::MF_READ | Pages::MF_EXEC);
    if (error == std::errc::not_enough_memory) throw std::bad_alloc();
    if (error) fail("cannot make the compiled code executable: {}", error.message());
    return false;
  }

 private:
  llvm::sys::OwningMemoryBlock mapping_;
  std::size_t used_ = 0;
};

/// Finds the functions of libm and libgcc that code calls.
class LibrarySymbols final : public llvm::JITSymbolResolver {
 public:
  void lookup(const LookupSet& names, OnResolvedFunction done) override {
    LookupResult found;
    for (const llvm::StringRef name : names) {
      void* address = platform::symbol_of_process(name.str().c_str());
      if (address == nullptr) fail("cannot link object code: nothing defines {}", name.str());
      found[name] = llvm::JITEvaluatedSymbol::fromPointer(address);
    }
    done(std::move(found));
  }

  llvm::Expected<LookupSet> getResponsibilitySet(const LookupSet& names) override { return names; }
};

}  // namespace

LoadedCode load_code(const ObjectCode& code) {
  start_llvm();
  std::size_t file_bytes = 0;
  for (const std::string& file : code.files) file_bytes += file.size();
  const auto memory = std::make_shared<CodeMemory>(file_bytes * most_loaded_bytes_per_file_byte);
  LibrarySymbols libraries;
  const auto linker = make_owned<llvm::RuntimeDyld>(std::ref(*memory), std::ref(libraries));
  const auto check_linker = [&] {
    if (linker->hasError()) fail("cannot link object code: {}", linker->getErrorString().str());
  };
  for (const std::string& file : code.files) {
    auto object = llvm::object::ObjectFile::createELFObjectFile({file, "plait"});
    check(llvm::wrap(object.takeError()), "load object code");
    linker->loadObject(**object);
    check_linker();
  }
  const std::uint64_t entry = linker->getSymbol(entry_symbol).getAddress();
  if (entry == 0) fail("cannot link object code: nothing defines {}", entry_symbol);
  linker->finalizeWithMemoryManagerLocking();
  check_linker();
  return {std::bit_cast<runtime::Entry>(entry), memory};
}

}  // namespace plait::backend
