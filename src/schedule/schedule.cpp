#include "schedule/schedule.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <ranges>

#include "base/text.hpp"
#include "ir/attention.hpp"
#include "ir/custom.hpp"
#include "ir/winograd.hpp"
#include "schedule/cpu/generators.hpp"
#include "schedule/host/host.hpp"
#include "schedule/node_traits.hpp"
#include "schedule/product.hpp"

namespace plait::schedule {
namespace {

KernelLaunch generate(const Plan& plan, const Kernel& kernel, Library& library) {
  KernelWriter writer(library, plan, kernel);
  const auto by = [&](const char* name, const auto& emit) {
    return writer.finish(name, emit(writer));
  };
  if (stands_alone(*kernel.root.node)) return by("scalars", cpu::emit_scalar_control);
  if (!kernel.anchor) return by(kernel.steps.empty() ? "map" : "rows", cpu::emit_rows);
  const Value& anchor = *kernel.anchor;
  if (const std::optional<Product> product = Product::of(anchor)) {
    return writer.finish("product", cpu::emit_product(writer, *product));
  }
  if (is_tiled_attention(anchor)) return by("attention", cpu::emit_attention);
  if (is_window(anchor)) return by("window", cpu::emit_window);
  if (is_winograd_input(anchor)) return by("to_points", cpu::emit_winograd_input);
  if (is_winograd_output(anchor)) return by("from_points", cpu::emit_winograd_output);
  if (anchor.as<ir::Scatter>() != nullptr) return by("scatter", cpu::emit_scatter);
  if (anchor.as<ir::Sort>() != nullptr) return by("sort", cpu::emit_sort);
  return by("cumulate", cpu::emit_cumulate);
}

/// `conv+add+max "/layer1/conv2"`: the kernel's ops in order, and the origin of the weightiest.
Site describe(const Kernel& kernel) {
  std::vector<std::string> names;
  Expr operations = 0;
  for (const ir::NodePtr& node : kernel.nodes | std::views::reverse) {
    const std::string name(name_of(node->op()));
    if (std::ranges::count(names, name) == 0) names.push_back(name);
    operations = operations + operation_count(*node);
  }
  const auto& [label, location] = kernel.anchor.value_or(kernel.root).node->origin();
  std::string name = join(names, "+", std::identity());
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
    for (const Kernel& kernel : plan.fusion.kernels) block.steps.push_back(step_of(plan, kernel));
    return block;
  }

 private:
  Step step_of(const Plan& plan, const Kernel& kernel) {
    Step step = {.site = static_cast<int>(sites_.size())};
    sites_.push_back(describe(kernel));
    for (const Element& output : kernel.outputs) {
      if (!plan.overwritten.contains(output.value)) step.outputs.push_back(output.value);
    }
    const ir::NodePtr& node = kernel.root.node;
    if (stands_alone(*node) && !is_scalar_control(*node)) {
      step.node = node;
      for (const Read& read : kernel.reads) step.inputs.push_back(plan.home_of(read.value));
      add_regions(step);
    } else if (stands_alone(*node) || kernel.root.type().elements() != 0) {
      step.launch = generate(plan, kernel, library_);
      step.inputs = step.launch->buffers;
    }
    return step;
  }

  void add_regions(Step& step) {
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
};

}  // namespace

Schedule schedule(const ir::Function& function, const Options& options) {
  Library library(options.target);
  Schedule result = {.in_place = options.in_place};
  const Block block =
      Stepper(library, result.sites, options.fuse).block_of(function, options.in_place);
  write_host(block, library, result);
  result.program.routines = std::move(library.routines);
  result.failures = std::move(library.failures);
  return result;
}

}  // namespace plait::schedule
