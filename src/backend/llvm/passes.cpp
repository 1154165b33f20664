#include "backend/llvm/passes.hpp"

#include <llvm/ADT/DepthFirstIterator.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/Analysis/AliasAnalysis.h>
#include <llvm/Analysis/AssumptionCache.h>
#include <llvm/Analysis/BasicAliasAnalysis.h>
#include <llvm/Analysis/BlockFrequencyInfo.h>
#include <llvm/Analysis/BranchProbabilityInfo.h>
#include <llvm/Analysis/MemorySSA.h>
#include <llvm/Analysis/OptimizationRemarkEmitter.h>
#include <llvm/Analysis/PostDominators.h>
#include <llvm/Analysis/ProfileSummaryInfo.h>
#include <llvm/Analysis/ScalarEvolution.h>
#include <llvm/Analysis/ScopedNoAliasAA.h>
#include <llvm/Analysis/TargetLibraryInfo.h>
#include <llvm/Analysis/TargetTransformInfo.h>
#include <llvm/Config/llvm-config.h>
#include <llvm/IR/Dominators.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/PassInstrumentation.h>
#include <llvm/IR/Verifier.h>
#include <llvm/Target/TargetMachine.h>
#include <llvm/Transforms/InstCombine/InstCombine.h>
#include <llvm/Transforms/Scalar/DCE.h>
#include <llvm/Transforms/Scalar/EarlyCSE.h>
#include <llvm/Transforms/Scalar/LICM.h>
#include <llvm/Transforms/Scalar/LoopPassManager.h>
#include <llvm/Transforms/Scalar/SROA.h>
#include <llvm/Transforms/Scalar/SimplifyCFG.h>
#include <llvm/Transforms/Utils/Mem2Reg.h>
#include <llvm/Transforms/Utils/PromoteMemToReg.h>
#if LLVM_VERSION_MAJOR >= 20
#include <llvm/Analysis/LastRunTrackingAnalysis.h>
#endif

#include <bit>
#include <tuple>

#include "backend/llvm/c_api.hpp"

namespace plait::backend {
namespace {

/// Adds the pass that `opt` knows by this `name`. `llvm::PassBuilder` would do the same, but it
/// links every pass that LLVM has into the library, which is 10 MB more.
void add_pass(llvm::FunctionPassManager& passes, llvm::StringRef name) {
  if (name == "dce") {
    passes.addPass(llvm::DCEPass());
  } else if (name == "early-cse") {
    passes.addPass(llvm::EarlyCSEPass());
  } else if (name == "instcombine<no-verify-fixpoint>") {
    passes.addPass(llvm::InstCombinePass(llvm::InstCombineOptions().setVerifyFixpoint(false)));
  } else if (name == "loop-mssa(licm)") {
    passes.addPass(llvm::createFunctionToLoopPassAdaptor(llvm::LICMPass(llvm::LICMOptions()),
                                                         /*UseMemorySSA=*/true));
  } else if (name == "mem2reg") {
    passes.addPass(llvm::PromotePass());
  } else if (name == "simplifycfg") {
    passes.addPass(llvm::SimplifyCFGPass());
  } else if (name == "sroa<preserve-cfg>") {
    passes.addPass(llvm::SROAPass(llvm::SROAOptions::PreserveCFG));
  } else if (name == "verify") {
    passes.addPass(llvm::VerifierPass());
  } else {
    fail("internal error: LLVM's pass \"{}\" is not linked in", name.str());
  }
}

template <class... Analyses>
void register_analyses(auto& manager) {
  (manager.registerPass([] { return Analyses(); }), ...);
}

/// LLVM's passes and all their state.
class Pipeline {
 public:
  /// Registers every analysis that a pass of `add_pass` may ask for. LLVM crashes on any other.
  explicit Pipeline(const llvm::TargetMachine* machine) {
    using namespace llvm;
    register_analyses<PassInstrumentationAnalysis>(loops_);
    register_analyses<PassInstrumentationAnalysis, ProfileSummaryAnalysis>(modules_);
    register_analyses<
        AssumptionAnalysis, BasicAA, BlockFrequencyAnalysis, BranchProbabilityAnalysis,
        DominatorTreeAnalysis, LoopAnalysis, MemorySSAAnalysis, OptimizationRemarkEmitterAnalysis,
        PassInstrumentationAnalysis, PostDominatorTreeAnalysis, ScalarEvolutionAnalysis,
        ScopedNoAliasAA, TargetLibraryAnalysis, VerifierAnalysis>(functions_);
#if LLVM_VERSION_MAJOR >= 20
    register_analyses<LastRunTrackingAnalysis>(functions_);
#endif
    functions_.registerPass([] {
      AAManager aliases;
      aliases.registerFunctionAnalysis<BasicAA>();
      aliases.registerFunctionAnalysis<ScopedNoAliasAA>();
      return aliases;
    });
    functions_.registerPass(
        [&] { return machine != nullptr ? machine->getTargetIRAnalysis() : TargetIRAnalysis(); });
    functions_.registerPass([&] { return ModuleAnalysisManagerFunctionProxy(modules_); });
    functions_.registerPass([&] { return LoopAnalysisManagerFunctionProxy(loops_); });
    loops_.registerPass([&] { return FunctionAnalysisManagerLoopProxy(functions_); });
  }

  void run(llvm::Module& module, llvm::StringRef names) {
    if (names.consume_front("function(")) names.consume_back(")");
    for (const llvm::StringRef name : llvm::split(names, ',')) add_pass(passes_, name);
    for (llvm::Function& function : module) {
      if (!function.isDeclaration()) passes_.run(function, functions_);
    }
  }

 private:
  llvm::LoopAnalysisManager loops_;
  llvm::FunctionAnalysisManager functions_;
  llvm::ModuleAnalysisManager modules_;
  llvm::FunctionPassManager passes_;
};

}  // namespace

void run_passes(LLVMModuleRef module, const char* passes, LLVMTargetMachineRef machine) {
  make_owned<Pipeline>(std::bit_cast<llvm::TargetMachine*>(machine))
      ->run(*llvm::unwrap(module), passes);
}

void merge_repeats(const llvm::DominatorTree& dominators) {
  using llvm::Value;
  llvm::DenseMap<std::tuple<unsigned, Value*, Value*, Value*>, llvm::Instruction*> latest;
  dominators.updateDFSNumbers();
  for (const llvm::DomTreeNode* node : llvm::depth_first(dominators.getRootNode())) {
    for (llvm::Instruction& at : llvm::make_early_inc_range(*node->getBlock())) {
      using llvm::BinaryOperator, llvm::ICmpInst, llvm::SelectInst, llvm::GetElementPtrInst;
      if (!llvm::isa<BinaryOperator, ICmpInst, SelectInst, GetElementPtrInst>(at)) continue;
      Value* third = at.getNumOperands() > 2 ? at.getOperand(2) : nullptr;
      const auto* compare = llvm::dyn_cast<ICmpInst>(&at);
      const unsigned predicate = compare != nullptr ? unsigned{compare->getPredicate()} : 0;
      const unsigned kind = at.getOpcode() << 8 | predicate;
      llvm::Instruction*& earlier = latest[{kind, at.getOperand(0), at.getOperand(1), third}];
      if (earlier == nullptr || !earlier->isIdenticalTo(&at) ||
          !dominators.dominates(earlier->getParent(), at.getParent())) {
        earlier = &at;
        continue;
      }
      at.replaceAllUsesWith(earlier);
      at.eraseFromParent();
    }
  }
}

void tidy_host(LLVMModuleRef module) {
  for (llvm::Function& function : *llvm::unwrap(module)) {
    if (function.isDeclaration()) continue;
    llvm::DominatorTree dominators(function);
    std::vector<llvm::AllocaInst*> variables;
    for (llvm::Instruction& at : function.getEntryBlock()) {
      auto* storage = llvm::dyn_cast<llvm::AllocaInst>(&at);
      if (storage != nullptr && llvm::isAllocaPromotable(storage)) variables.push_back(storage);
    }
    llvm::PromoteMemToReg(variables, dominators);
    merge_repeats(dominators);
  }
}

}  // namespace plait::backend
