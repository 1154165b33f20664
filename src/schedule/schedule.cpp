#include "schedule/schedule.hpp"

#include <algorithm>
#include <ranges>

#include "base/text.hpp"
#include "schedule/cpu/generators.hpp"
#include "schedule/host.hpp"
#include "schedule/node_traits.hpp"
#include "schedule/product.hpp"

namespace plait::schedule {
namespace {

KernelLaunch generate(const Kernel& kernel, Library& library) {
  KernelWriter writer(library, kernel);
  if (!kernel.anchor) {
    return writer.finish(kernel.steps.empty() ? "map" : "rows", cpu::emit_rows(writer));
  }
  if (const std::optional<Product> product = Product::of(*kernel.anchor)) {
    return writer.finish("product", cpu::emit_product(writer, *product));
  }
  if (is_window(*kernel.anchor)) return writer.finish("window", cpu::emit_window(writer));
  if (kernel.anchor->as<ir::Scatter>() != nullptr) {
    return writer.finish("scatter", cpu::emit_scatter(writer));
  }
  if (kernel.anchor->as<ir::Sort>() != nullptr)
    return writer.finish("sort", cpu::emit_sort(writer));
  return writer.finish("cumulate", cpu::emit_cumulate(writer));
}

/// `conv+add+max "/layer1/conv2"`: the kernel's ops in order, and the label of the weightiest.
Site describe(const Kernel& kernel) {
  std::vector<std::string> names;
  Expr operations = 0;
  for (const ir::NodePtr& node : kernel.nodes | std::views::reverse) {
    const std::string name(name_of(node->op()));
    if (std::ranges::count(names, name) == 0) names.push_back(name);
    operations = operations + operation_count(*node);
  }
  const std::string& label = kernel.anchor.value_or(kernel.root).node->origin().label;
  const std::string name = join(names, "+", std::identity());
  return {label.empty() ? name : name + " \"" + label + "\"", kernel.root.type(), operations};
}

}  // namespace

Schedule schedule(const ir::Function& function, const Options& options) {
  const Plan plan = make_plan(function, options);
  Library library(options.target, plan);
  Schedule result = {.in_place = options.in_place};
  std::vector<Step> steps;
  for (const Kernel& kernel : plan.fusion.kernels) {
    Step& step = steps.emplace_back();
    for (const Element& output : kernel.outputs) {
      if (!plan.overwritten.contains(output.value)) step.outputs.push_back(output.value);
    }
    if (kernel.root.type().elements() != 0) step.launch = generate(kernel, library);
    result.sites.push_back(describe(kernel));
  }
  write_host(plan.function, steps, library, result);
  result.program.routines = std::move(library.routines);
  result.failures = std::move(library.failures);
  return result;
}

}  // namespace plait::schedule
