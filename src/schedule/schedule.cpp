#include "schedule/schedule.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <ranges>
#include <unordered_map>

#include "base/text.hpp"
#include "ir/custom.hpp"
#include "loop/merge_similar.hpp"
#include "schedule/cpu/generators.hpp"
#include "schedule/cpu/in_order.hpp"
#include "schedule/gpu/generators.hpp"
#include "schedule/gpu/in_order.hpp"
#include "schedule/host/host.hpp"
#include "schedule/plan/updates.hpp"
#include "schedule/recompute/recompute.hpp"
#include "schedule/recompute/within.hpp"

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
  const Value& written = is_update(kernel.root) ? new_elements(kernel.root) : kernel.root;
  return {name, written.type(), operations};
}

/// Turns a function, and the regions within it, into the steps that the host takes.
class Stepper {
 public:
  Stepper(Library& library, std::vector<Site>& sites, bool fuse)
      : library_(library), sites_(sites), fuse_(fuse) {}

  Block block_of(const Plan& plan) {
    Block block = {plan.function, plan.caches};
    const bool shares_loops = fuse_ && !library_.target().gpu;
    std::unordered_set<Value> placed(plan.function.parameters().begin(),
                                     plan.function.parameters().end());
    for (const Chain& chain : find_chains(plan, library_.target(), shares_loops)) {
      if (plan.assembly.wholes.contains(chain.kernels.back().root)) continue;
      HostStep& step = block.steps.emplace_back(step_of(plan, chain));
      if (!step.launches.empty())
        define_starts(chain.kernels.back().root, plan.assembly, step.launches.front());
      // Memory that several kernels write to is needed from the first on.
      for (const Element& output : chain.kernels.back().outputs) {
        const Value owner = plan.home_of(plan.assembly.locate(output).value);
        step.written.push_back(owner);
        if (placed.insert(owner).second) step.outputs.push_back(owner);
      }
    }
    return block;
  }

 private:
  Block block_of(const ir::Function& region, bool fast, std::vector<InPlace> in_place = {}) {
    return block_of(
        make_plan(region, {library_.target(), fuse_, std::move(in_place), fast}, Scope::region));
  }

  /// The first part of a whole that is launched works out where all of them start.
  void define_starts(const Value& part, const Assembly& assembly, KernelLaunch& launch) {
    const auto corner = assembly.corners.find(part);
    if (corner == assembly.corners.end() || !started_wholes_.insert(corner->second.value).second) {
      return;
    }
    const Value& whole = corner->second.value;
    if (const auto starts = assembly.starts.find(whole); starts != assembly.starts.end()) {
      launch.definitions = ir::joined(starts->second, launch.definitions);
    }
    define_starts(whole, assembly, launch);
  }

  int add_site(Site site) {
    sites_.push_back(std::move(site));
    return static_cast<int>(sites_.size()) - 1;
  }

  HostStep step_of(const Plan& plan, const Chain& chain) {
    const Kernel& kernel = chain.kernels.back();
    Site site = describe(chain.kernels);
    HostStep step;
    if (is_update(kernel.root) && kernel.root.type().elements() != 0) {
      step.table = table_setup(plan, kernel, site.name);
      for (const auto& launch : {step.table->copy, step.table->save}) {
        if (launch) step.inputs = ir::joined(std::move(step.inputs), launch->kernel.buffers);
      }
    }
    step.site = add_site(std::move(site));
    const ir::NodePtr& node = kernel.root.node;
    if (kernel.kind == KernelKind::host) {
      step.node = node;
      for (const Read& read : kernel.reads) step.inputs.push_back(plan.home_of(read.value));
      add_regions(step, plan.is_fast(kernel));
    } else if (kernel.kind == KernelKind::scalars || kernel.root.type().elements() != 0) {
      step.launches = library_.target().gpu ? gpu::generate(plan, kernel, library_)
                                            : cpu::generate(plan, chain, library_);
      for (const KernelLaunch& launch : step.launches) {
        step.inputs = ir::joined(std::move(step.inputs), launch.buffers);
      }
    }
    return step;
  }

  TableSetup table_setup(const Plan& plan, const Kernel& kernel, const std::string& purpose) {
    const Value& update = kernel.root;
    const std::optional<GpuTarget>& gpu = library_.target().gpu;
    const ElementLoop for_each = gpu ? gpu::for_each_element : cpu::for_each_element;
    const auto launch = [&](const char* name, const Value& written, const auto& emit) {
      KernelWriter writer(library_, plan, kernel);
      if (gpu) writer.group_size = gpu->group_size;
      const Expr tasks = emit(writer);
      const Site site = {fmt::format("{} for {}", name, purpose), written.type()};
      return TableSetup::Launch{writer.finish(name, tasks), add_site(site)};
    };

    TableSetup setup = {.home = plan.home_of(update)};
    if (const auto found = plan.cache_updates.find(update); found != plan.cache_updates.end()) {
      setup.cache = plan.function.parameters()[found->second.parameter];
      if (found->second.needs_undo && new_elements(update).type().elements() != 0) {
        const JournalOf& journal = setup.journal.emplace(update);
        setup.save = launch("journal", journal.elements, [&](KernelWriter& writer) {
          return emit_journal(writer, for_each, journal);
        });
      }
    }
    if (!plan.tables.contains(table_of(update)) || plan.home_of(table_of(update)) != setup.home) {
      setup.copy = launch("copy", update,
                          [&](KernelWriter& writer) { return emit_table_copy(writer, for_each); });
    }
    return setup;
  }

  void add_regions(HostStep& step, bool fast) {
    if (step.node->as<ir::Custom>() != nullptr) {
      require_native(*step.node);
    } else if (const auto* op = step.node->as<ir::If>()) {
      step.blocks = {block_of(*op->then_branch, fast), block_of(*op->else_branch, fast)};
    } else {
      const LoopBody body = loop_body_of(step.node);
      step.carries = body.carries;
      step.blocks = {block_of(body.function, fast, body.in_place())};
    }
  }

  Library& library_;
  std::vector<Site>& sites_;
  bool fuse_;
  std::unordered_set<Value> started_wholes_;
};

/// As `Schedule::unread_from`. Sites are numbered in the order of the steps, and those within a
/// branch or a loop come before that of the next step.
std::vector<int> find_unread_from(const Block& block, int site_count) {
  std::unordered_map<Value, int> sites;
  for (std::size_t i = 0; i < block.steps.size(); ++i) {
    const int next = i + 1 < block.steps.size() ? block.steps[i + 1].site : site_count;
    for (const Value& input : block.steps[i].inputs) sites[input] = next;
  }
  // The host reads these itself.
  for (const ir::NodePtr& binder : block.function.effects().binders) {
    for (const Value& operand : binder->operands()) sites.erase(operand);
  }
  std::vector<int> unread_from;
  for (const Value& parameter : block.function.parameters()) {
    const auto found = sites.find(parameter);
    unread_from.push_back(found != sites.end() ? found->second : site_count);
  }
  return unread_from;
}

Schedule schedule_of(const ir::Function& function, const Options& options, const Budget* budget) {
  Library library(options.target);
  const Plan plan = make_plan(function, options);
  Schedule result = {.in_place = plan.in_place, .caches = plan.caches};
  Block block = Stepper(library, result.sites, options.fuse).block_of(plan);
  if (budget != nullptr) {
    const std::optional<GpuTarget>& gpu = options.target.gpu;
    block.has_fixed_layout = !gpu || !gpu->largest_allocation;
    block = recomputed(block, result.sites, library.threads(), *budget);
  }
  write_host(block, library, result);
  result.unread_from = find_unread_from(block, static_cast<int>(result.sites.size()));
  result.program.is_for_gpu = options.target.gpu.has_value();
  result.program.routines = std::move(library.routines);
  merge_similar_kernels(result.program);
  result.failures = std::move(library.failures);
  return result;
}

}  // namespace

Schedule schedule(const ir::Function& function, const Options& options) {
  return schedule_of(function, options, nullptr);
}

Schedule schedule_within(const ir::Function& function, const Options& options,
                         const Budget& budget) {
  return schedule_of(function, options, &budget);
}

}  // namespace plait::schedule
