#include "backend/llvm/x86/generator.hpp"

#include <llvm/Analysis/LoopInfo.h>
#include <llvm/IR/Dominators.h>
#include <llvm/IR/Module.h>
#include <llvm/Transforms/Utils/LoopUtils.h>

#include <algorithm>

#include "backend/llvm/c_api.hpp"
#include "backend/llvm/passes.hpp"
#include "backend/llvm/x86/allocate/listing.hpp"
#include "backend/llvm/x86/better_with_llvm.hpp"
#include "backend/llvm/x86/counters.hpp"
#include "backend/llvm/x86/select/select.hpp"
#include "backend/llvm/x86/tidy.hpp"

namespace plait::backend::x86 {
namespace {

constexpr const char* data_layout = "e-m:e-i64:64-i128:128-f80:128-n8:16:32:64-S128";
constexpr const char* hoisting = "function(mem2reg,early-cse,dce,simplifycfg,loop-mssa(licm))";

bool has_all(const Target& target, std::initializer_list<const char*> features) {
  return std::ranges::all_of(features, [&](const char* name) { return target.has_feature(name); });
}

void finish_loops(llvm::Function& function) {
  const llvm::DominatorTree dominators(function);
  const llvm::LoopInfo loops(dominators);
  for (const llvm::Loop* loop : loops.getLoopsInPreorder()) leave_to_llvm_if_better(*loop);
  merge_repeats(dominators);
  add_counters(loops);
  // A value that leaves a loop gets a new name there. If it is spilled later, that is not done in
  // each iteration.
  for (llvm::Loop* loop : loops) llvm::formLCSSARecursively(*loop, dominators, &loops, nullptr);
}

}  // namespace

bool can_generate_for(const Target& target) {
  return target.triple.starts_with("x86_64") && has_all(target, {"avx2", "fma", "bmi2"});
}

Generated generate(const Target& target, const std::function<void(LLVMModuleRef)>& lower,
                   bool is_host, LLVMCodeGenFileType form) {
  start_llvm();
  const auto context = own(LLVMContextCreate(), LLVMContextDispose);
  LLVMContextSetDiscardValueNames(context.get(), 1);
  const auto module = own(LLVMModuleCreateWithNameInContext("", context.get()), LLVMDisposeModule);
  LLVMSetDataLayout(module.get(), data_layout);
  lower(module.get());
  is_host ? tidy_host(module.get()) : run_passes(module.get(), hoisting);

  const bool has_avx512 =
      target.vector_bytes == 64 && has_all(target, {"avx512f", "avx512vl", "avx512bw", "avx512dq"});
  Opcodes opcodes(has_avx512);
  Generated generated;
  std::vector<Listing> listings;
  for (llvm::Function& source : *llvm::unwrap(module.get())) {
    if (source.isDeclaration()) continue;
    try {
      if (!is_host) finish_loops(source);
      Function function = select(source, has_avx512, opcodes);
      tidy(function, opcodes);
      listings.push_back(list_on_physical_registers(std::move(function), opcodes));
    } catch (const Declined& declined) {
      generated.declined.emplace(source.getName().str(), declined.reason);
    }
  }
  if (!listings.empty()) generated.file = assemble(listings, form);
  return generated;
}

}  // namespace plait::backend::x86
