#include <dlfcn.h>
#include <llvm-c/LLJIT.h>
#include <llvm-c/Orc.h>

#include <bit>
#include <span>
#include <vector>

#include "backend/llvm/backend.hpp"
#include "backend/llvm/c_api.hpp"
#include "backend/llvm/lower.hpp"

namespace plait::backend {
namespace {

/// Defines the symbols of libm and libgcc that code asks for. ORC's own search sees only global
/// libraries, whereas `RTLD_DEFAULT` includes those that a locally loaded Plait depends on.
LLVMErrorRef define_library_symbols(LLVMOrcDefinitionGeneratorRef, void*, LLVMOrcLookupStateRef*,
                                    LLVMOrcLookupKind, LLVMOrcJITDylibRef library,
                                    LLVMOrcJITDylibLookupFlags, LLVMOrcCLookupSet wanted,
                                    std::size_t count) {
  constexpr LLVMJITSymbolFlags flags = {
      LLVMJITSymbolGenericFlagsExported | LLVMJITSymbolGenericFlagsCallable, 0};
  std::vector<LLVMOrcCSymbolMapPair> found;
  for (const LLVMOrcCLookupSetElement& symbol : std::span(wanted, count)) {
    void* address = dlsym(RTLD_DEFAULT, LLVMOrcSymbolStringPoolEntryStr(symbol.Name));
    if (address == nullptr) continue;
    LLVMOrcRetainSymbolStringPoolEntry(symbol.Name);
    found.push_back({symbol.Name, {std::bit_cast<LLVMOrcExecutorAddress>(address), flags}});
  }
  if (found.empty()) return nullptr;
  return LLVMOrcJITDylibDefine(library, LLVMOrcAbsoluteSymbols(found.data(), found.size()));
}

/// The linker would print the cause of a failure, and give only its effect to the caller.
thread_local std::string first_cause;

void note_cause(void*, LLVMErrorRef error) {
  const auto message = own(LLVMGetErrorMessage(error), LLVMDisposeErrorMessage);
  if (first_cause.empty()) first_cause = message.get();
}

void dispose_of_linker(LLVMOrcLLJITRef jit) { LLVMConsumeError(LLVMOrcDisposeLLJIT(jit)); }

}  // namespace

LoadedCode load_code(const ObjectCode& code) {
  start_llvm();
  LLVMOrcLLJITRef jit = nullptr;
  check(LLVMOrcCreateLLJIT(&jit, nullptr), "start the linker");
  auto owner = own(jit, dispose_of_linker);
  first_cause.clear();
  LLVMOrcExecutionSessionSetErrorReporter(LLVMOrcLLJITGetExecutionSession(jit), note_cause,
                                          nullptr);

  LLVMOrcJITDylibRef library = LLVMOrcLLJITGetMainJITDylib(jit);
  LLVMOrcJITDylibAddGenerator(library, LLVMOrcCreateCustomCAPIDefinitionGenerator(
                                           define_library_symbols, nullptr, nullptr));
  for (const std::string& file : code.files) {
    LLVMMemoryBufferRef copy =
        LLVMCreateMemoryBufferWithMemoryRangeCopy(file.data(), file.size(), "plait");
    check(LLVMOrcLLJITAddObjectFile(jit, library, copy), "load object code");
  }
  LLVMOrcExecutorAddress entry = 0;
  LLVMErrorRef error = LLVMOrcLLJITLookup(jit, &entry, entry_symbol);
  if (error != nullptr) check(error, fmt::format("link object code ({})", first_cause));
  return {std::bit_cast<runtime::Entry>(entry), {owner.release(), dispose_of_linker}};
}

}  // namespace plait::backend
