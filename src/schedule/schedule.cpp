#include "schedule/schedule.hpp"

#include <algorithm>
#include <ranges>

#include "base/text.hpp"
#include "schedule/cpu/generators.hpp"
#include "schedule/host.hpp"
#include "schedule/product.hpp"

namespace plait::schedule {
namespace {

/// `function`, with results that can each be the root of a kernel that writes straight into the
/// caller's memory. A result that is given, or that comes twice, is copied.
ir::Function with_computed_results(const ir::Function& function) {
  std::vector<Value> results;
  std::unordered_set<Value> seen;
  for (const Value& result : function.results()) {
    const Value source = without_reshapes(result);
    const bool is_given =
        source.as<ir::Parameter>() != nullptr || source.as<ir::Constant>() != nullptr;
    const bool is_copied = is_given || !seen.insert(source).second;
    results.push_back(is_copied ? ir::make(ir::Reshape{source.shape()}, {source}) : source);
  }
  return {function.parameters(), results, function.effects()};
}

KernelLaunch generate(const Kernel& kernel, Library& library) {
  KernelWriter writer(library, kernel);
  if (!kernel.anchor)
    return writer.finish(kernel.steps.empty() ? "map" : "rows", cpu::emit_rows(writer));
  if (const std::optional<Product> product = Product::of(*kernel.anchor)) {
    return writer.finish("product", cpu::emit_product(writer, *product));
  }
  return writer.finish("window", cpu::emit_window(writer));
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

Schedule schedule(const ir::Function& function, const Target& target, bool fuse) {
  const ir::Function prepared = with_computed_results(function);
  const Fusion fusion = partition(prepared, fuse);

  Schedule result;
  Library library(target, fusion);
  std::vector<Step> steps;
  for (const Kernel& kernel : fusion.kernels) {
    Step& step = steps.emplace_back(Step{kernel.root, std::nullopt});
    if (kernel.root.type().elements() != 0) step.launch = generate(kernel, library);
    result.sites.push_back(describe(kernel));
  }
  write_host(prepared, steps, library, result);
  result.program.routines = std::move(library.routines);
  result.failures = std::move(library.failures);
  return result;
}

}  // namespace plait::schedule
