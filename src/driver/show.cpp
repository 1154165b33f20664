#include <plait/show.hpp>

#include "base/error.hpp"
#include "driver/compile.hpp"
#include "driver/model.hpp"
#include "driver/weights.hpp"
#include "formats/dot/draw.hpp"
#include "schedule/plan.hpp"

namespace plait {
namespace {

std::string optimized_json(const Model& model, const ir::Function& optimized) {
  return plait_file::to_json({.function = optimized,
                              .inputs = model.inputs(),
                              .outputs = model.outputs(),
                              .parameter_count = model.parameter_count(),
                              .metadata = model.metadata()});
}

std::string draw_kernels(const Model& model, const ir::Function& optimized,
                         const driver::Options& options) {
  const auto cut = [&](const ir::Function& region) {
    schedule::Plan plan = schedule::make_plan(region, {options.target, options.fuse});
    dot::Kernels kernels;
    for (schedule::Kernel& kernel : plan.fusion.kernels) {
      if (!is_control_flow(kernel.root.node->op())) kernels.push_back(std::move(kernel.nodes));
    }
    return kernels;
  };
  return dot::draw(optimized, model.inputs(), model.outputs(), cut);
}

std::string show_graph(const Model& model, Format format) {
  const ir::Function& function = model.state().function();
  switch (format) {
    case Format::text: return to_string(function);
    case Format::json: return to_json(driver::contents_of(model));
    default: return dot::draw(function, model.inputs(), model.outputs());
  }
}

std::string show_optimized(const Model& model, Format format, const driver::Options& options) {
  const ir::Function optimized = driver::prepare(model.state().function(), options);
  switch (format) {
    case Format::text: return to_string(optimized);
    case Format::json: return optimized_json(model, optimized);
    default: return draw_kernels(model, optimized, options);
  }
}

}  // namespace

std::string show(const Model& model, Stage stage, Format format, const CompileOptions& options) {
  const driver::Options settings = driver::options_of(options);
  if (stage == Stage::graph) return show_graph(model, format);
  if (stage == Stage::optimized) return show_optimized(model, format, settings);
  if (format != Format::text) fail("show: loops and assembly have no format but text");
  const loop::Program program = driver::lower(model.state().function(), settings);
  return stage == Stage::loops ? to_string(program)
                               : backend::generate_assembly(program, settings.target);
}

}  // namespace plait
