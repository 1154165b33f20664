#include "support/comparison.hpp"

#include <fmt/format.h>
#include <gtest/gtest.h>

#include <cstring>
#include <utility>

#include "backend/llvm/backend.hpp"
#include "base/text.hpp"
#include "driver/weights/packer.hpp"
#include "reference/interpreter.hpp"
#include "support/gpu.hpp"
#include "support/guarded_memory.hpp"

namespace plait::test {
namespace {

bool same_bits(const Array& a, const Array& b) {
  return a.shape() == b.shape() &&
         (a.size() == 0 || std::memcmp(a.data(), b.data(), a.bytes()) == 0);
}

driver::Compiled with_guarded_constants(driver::Compiled compiled, Guard guard) {
  compiled.schedule.constants = guarded_copies(compiled.schedule.constants, guard);
  return compiled;
}

std::span<std::byte> room_in(Array& array) {
  return {static_cast<std::byte*>(array.data()), array.bytes()};
}

}  // namespace

class GuardedProgram {
 public:
  GuardedProgram(const driver::Compiled& compiled, const driver::Packed& packed, Guard guard)
      : program_(with_guarded_constants(compiled, guard)),
        packed_(program_.on_device(guarded_copies(packed, guard))),
        result_types_(compiled.result_types),
        knows_needs_(compiled.schedule.footprint.obstacle.empty() && !is_gpu(compiled.gpu.device)),
        guard_(guard) {}

  [[nodiscard]] std::vector<Array> run(const std::vector<Array>& given, int threads) const {
    const std::vector<Array> arguments = guarded_copies(given, guard_);
    if (!knows_needs_) return program_.run(packed_, arguments, threads);
    const Needs needs = program_.needs(arguments, threads);
    Array workspace =
        guarded_array(DType::u8, {static_cast<std::int64_t>(needs.workspace_bytes)}, guard_);
    RunOptions options = {.workspace = room_in(workspace), .memory_limit = 0};
    std::vector<Array> outputs(result_types_.size());
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      outputs[i] = guarded_array(result_types_[i].dtype, needs.output_shapes[i], guard_);
      options.outputs.push_back(room_in(outputs[i]));
    }
    static_cast<void>(program_.run(packed_, arguments, threads, options));
    return outputs;
  }

 private:
  driver::Program program_;
  driver::Packed packed_;
  std::vector<ir::Type> result_types_;
  bool knows_needs_;
  Guard guard_;
};

Variant scheduled_for(std::string name, Target target) {
  const Target& host = backend::host_target();
  target.triple = host.triple;
  target.cpu = host.cpu;
  target.features = host.features;
  return {std::move(name), {.target = std::move(target), .precise = true}};
}

Variant for_host() { return {"the host's schedule", {.precise = true}}; }
Variant unfused() { return {"unfused", {.fuse = false, .optimize = false}}; }

std::vector<Variant> for_other_targets() {
  std::vector<Variant> variants = {scheduled_for("the AVX2 schedule", avx2_target()),
                                   scheduled_for("the AVX-512 schedule", avx512_target()),
                                   scheduled_for("the NEON schedule", neon_target())};
  std::erase_if(variants, [](const Variant& variant) {
    const Target& host = backend::host_target();
    return variant.options.target.vector_bytes == host.vector_bytes &&
           variant.options.target.vector_registers == host.vector_registers &&
           variant.options.target.dot_product == host.dot_product;
  });
  return variants;
}

std::vector<Variant> for_every_dot_product() {
  std::vector<Variant> variants;
  const auto add = [&](const char* name, Target target, DotProduct dots, const char* isa) {
    target.dot_product = dots;
    // Where i16 is no faster than f32, it is for weights that are larger than this.
    target.level2_bytes = 4 << 10;
    driver::Options& options = variants.emplace_back(scheduled_for(name, target)).options;
    options.target.features = features_up_to(isa, options.target.features);
    options.precise = false;
    options.fast = true;
  };
  add("AVX-512 VNNI", avx512_target(), DotProduct::mixed_bytes, "avx512_vnni");
  add("AVX-VNNI", avx2_target(), DotProduct::mixed_bytes, "avx2_vnni");
  add("AVX-512", avx512_target(), DotProduct::pairs, "avx512");
  add("AVX2", avx2_target(), DotProduct::pairs, "avx2");
  add("SSE2", {}, DotProduct::pairs, "avx2");
  add("NEON with sdot", neon_target(), DotProduct::signed_bytes, "avx2");
  add("NEON", neon_target(), DotProduct::pairs, "avx2");
  return variants;
}

Comparison::Comparison(Trial trial) : trial_(std::move(trial)) {
  for (const sym::Values& sizes : trial_.runs) {
    const std::vector<Array> arguments = trial_.arguments(sizes);
    runs_.push_back({sizes, arguments, reference::interpret(trial_.function, arguments)});
  }
}

void Comparison::expect_agreement(const Variant& variant) const {
  std::string faults;
  try {
    const auto [stages, weights] = driver::compile_afresh(trial_.function, variant.options);
    const driver::Packed packed = driver::Packer(stages.prepare, stages.routes)
                                      .pack(guarded_copies(weights, Guard::after), 0);
    const GuardedProgram after(stages.run, packed, Guard::after);
    if (variant.options.target.gpu) expect_to_compile_for_cuda(trial_.function, variant.options);
    std::optional<GuardedProgram> before;
    if (!variant.options.target.gpu) before.emplace(stages.run, packed, Guard::before);
    for (const Run& run : runs_)
      faults += faults_in(after, before ? *before : after, run, variant.most_threads);
  } catch (const std::exception& error) {
    faults += fmt::format("threw: {}\n", error.what());
  }
  if (faults.empty()) return;
  ADD_FAILURE() << variant.name << ":\n" << faults << to_string(trial_.function);
}

std::string Comparison::faults_in(const GuardedProgram& after, const GuardedProgram& before,
                                  const Run& run, int most_threads) const {
  std::string faults;
  const auto report = [&](std::size_t result, const std::string& fault) {
    const std::string sizes = join(run.sizes, ", ", [](const auto& size) {
      return fmt::format("{} = {}", size.first.name(), size.second);
    });
    if (!fault.empty()) faults += fmt::format("result {} at [{}]: {}\n", result, sizes, fault);
  };
  const std::vector<Array> results = after.run(run.arguments, 1);
  for (std::size_t i = 0; i < run.expected.size(); ++i) {
    report(i, difference(results.at(i), run.expected[i], trial_.tolerances[i]));
  }
  for (const int threads : {2, most_threads}) {
    const std::vector<Array> shared = (threads == 2 ? before : after).run(run.arguments, threads);
    for (std::size_t i = 0; i < results.size(); ++i) {
      if (same_bits(shared.at(i), results[i])) continue;
      report(i, fmt::format("{} threads give other bits than one", threads));
    }
  }
  return faults;
}

}  // namespace plait::test
