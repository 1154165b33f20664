#include "schedule/cpu/algorithms/algorithms.hpp"

#include "ops/algorithms.hpp"

namespace plait::schedule::cpu {

std::vector<KernelLaunch> generate_algorithm(const Plan& plan, const Kernel& kernel,
                                             Library& library) {
  std::vector<KernelLaunch> launches;
  const auto add = [&](const char* name, Expr (*emit)(KernelWriter&)) {
    KernelWriter writer(library, plan, kernel);
    const Expr tasks = emit(writer);
    if (tasks != 0) launches.push_back(writer.finish(name, tasks));
  };
  if (kernel.kind == KernelKind::sort) {
    add("sort", emit_sort_along_lines);
    add("sort_across", emit_sort_across_lines);
    // A step has the scratch memory that its first launch asks for.
    if (launches.size() == 2) {
      launches[0].scratch_bytes =
          max(launches[0].scratch_bytes.value(), launches[1].scratch_bytes.value());
    }
    return launches;
  }
  switch (ops::algorithm_of(*kernel.anchor.value().node).value()) {
    case ops::Algorithm::dft:
    case ops::Algorithm::stft:
      add("fft_tables", emit_fourier_tables);
      add("fft", emit_fourier_transforms);
      break;
    case ops::Algorithm::suppression: add("suppression", emit_suppression); break;
    case ops::Algorithm::true_positions: add("true_positions", emit_true_positions); break;
    case ops::Algorithm::determinant: add("determinant", emit_determinants); break;
    case ops::Algorithm::inverse: add("inverse", emit_inverses); break;
    case ops::Algorithm::linear_attention: add("linear_attention", emit_linear_attention); break;
  }
  return launches;
}

}  // namespace plait::schedule::cpu
