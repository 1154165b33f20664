#include "schedule/schedule.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <ranges>

#include "base/text.hpp"
#include "ir/custom.hpp"
#include "schedule/cpu/generators.hpp"
#include "schedule/gpu/generators.hpp"
#include "schedule/host/host.hpp"

namespace plait::schedule {
namespace {

/// `conv+add+max "/layer1/conv2"`: the kernel's ops in order, and the origin of the weightiest.
Site describe(std::span<const Kernel> kernels) {
  Expr operations = 0;
  std::string name = join(kernels, " > ", [&](const Kernel& kernel) {
    std::vector<std::string> names;
    for (const ir::NodePtr& node : kernel.nodes | std::views::reverse) {
      const std::string op(name_of(node->op()));
      if (std::ranges::count(names, op) == 0) names.push_back(op);
      operations = operations + operation_count(*node);
    }
    return join(names, "+", std::identity());
  });
  const Kernel& kernel = kernels.back();
  const auto& [label, location, place] = kernel.anchor.value_or(kernel.root).node->origin();
  if (!label.empty()) name += " \"" + label + "\"";
  if (location.file != nullptr) {
    name += fmt::format(" {}:{}", std::filesystem::path(location.file).filename().string(),
                        location.line);
  }
  return {name, kernel.root.type(), operations};
}

/// Turns a function, and the regions within it, into the steps that the host takes.
class Stepper {
 public:
  Stepper(Library& library, std::vector<Site>& sites, bool fuse)
      : library_(library), sites_(sites), fuse_(fuse) {}

  Block block_of(const ir::Function& function, std::vector<InPlace> in_place = {}) {
    const Plan plan = make_plan(function, {library_.target(), fuse_, std::move(in_place)});
    Block block = {plan.function};
    const bool shares_loops = fuse_ && !library_.target().gpu;
    for (const Chain& chain : find_chains(plan, library_.target(), shares_loops)) {
      if (plan.assembly.wholes.contains(chain.kernels.back().root)) continue;
      block.steps.push_back(step_of(plan, chain));
    }
    return block;
  }

 private:
  HostStep step_of(const Plan& plan, const Chain& chain) {
    const Kernel& kernel = chain.kernels.back();
    HostStep step = {.site = static_cast<int>(sites_.size())};
    sites_.push_back(describe(chain.kernels));
    for (const Element& output : kernel.outputs) {
      // An assembled value needs its memory from its first part on.
      const Value owner = plan.assembly.locate(output).value;
      const bool is_new = owner == output.value || started_wholes_.insert(owner).second;
      if (is_new && !plan.overwritten.contains(owner)) step.outputs.push_back(owner);
    }
    const ir::NodePtr& node = kernel.root.node;
    if (kernel.kind == KernelKind::host) {
      step.node = node;
      for (const Read& read : kernel.reads) step.inputs.push_back(plan.home_of(read.value));
      add_regions(step);
    } else if (kernel.kind == KernelKind::scalars || kernel.root.type().elements() != 0) {
      step.launches = library_.target().gpu ? gpu::generate(plan, kernel, library_)
                                            : std::vector{cpu::generate(plan, chain, library_)};
      for (const KernelLaunch& launch : step.launches) {
        step.inputs = ir::joined(std::move(step.inputs), launch.buffers);
      }
    }
    return step;
  }

  void add_regions(HostStep& step) {
    if (step.node->as<ir::Custom>() != nullptr) {
      require_native(*step.node);
    } else if (const auto* op = step.node->as<ir::If>()) {
      step.blocks = {block_of(*op->then_branch), block_of(*op->else_branch)};
    } else {
      const LoopBody body = loop_body_of(step.node);
      step.carries = body.carries;
      step.blocks = {block_of(body.function, body.in_place())};
    }
  }

  Library& library_;
  std::vector<Site>& sites_;
  bool fuse_;
  std::unordered_set<Value> started_wholes_;
};

}  // namespace

Schedule schedule(const ir::Function& function, const Options& options) {
  Library library(options.target);
  Schedule result = {.in_place = options.in_place};
  const Block block =
      Stepper(library, result.sites, options.fuse).block_of(function, options.in_place);
  write_host(block, library, result);
  result.program.is_for_gpu = options.target.gpu.has_value();
  result.program.routines = std::move(library.routines);
  result.failures = std::move(library.failures);
  return result;
}

}  // namespace plait::schedule
