#include "backend/llvm/passes.hpp"

#include <llvm/ADT/DepthFirstIterator.h>
#include <llvm/IR/Dominators.h>
#include <llvm/IR/Module.h>
#include <llvm/Passes/PassBuilder.h>
#include <llvm/Transforms/Utils/PromoteMemToReg.h>

#include <bit>
#include <tuple>

#include "backend/llvm/c_api.hpp"

namespace plait::backend {
namespace {

/// LLVM's passes and all their state.
class Pipeline {
 public:
  explicit Pipeline(llvm::TargetMachine* machine) : builder_(machine) {}

  void run(llvm::Module& module, const char* passes) {
    builder_.registerLoopAnalyses(loops_);
    builder_.registerFunctionAnalyses(functions_);
    builder_.registerCGSCCAnalyses(call_graph_);
    builder_.registerModuleAnalyses(modules_);
    builder_.crossRegisterProxies(loops_, functions_, call_graph_, modules_);
    check(llvm::wrap(builder_.parsePassPipeline(passes_, passes)), "optimize code");
    passes_.run(module, modules_);
  }

 private:
  llvm::PassBuilder builder_;
  llvm::LoopAnalysisManager loops_;
  llvm::FunctionAnalysisManager functions_;
  llvm::CGSCCAnalysisManager call_graph_;
  llvm::ModuleAnalysisManager modules_;
  llvm::ModulePassManager passes_;
};

}  // namespace

/// `LLVMRunPasses` would link timers on its stack into a list of the whole process, and an
/// exception would leave them there.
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
