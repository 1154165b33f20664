#include "driver/run/gpu_program.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include "backend/gpu/source.hpp"
#include "backend/gpus.hpp"
#include "ir/custom.hpp"
#include "rewrite/uses.hpp"

namespace plait::driver {

GpuCompiled compile_kernels(const ir::Function& f, const schedule::Schedule& schedule,
                            const GpuTarget& target) {
  GpuCompiled compiled = {target.device, target.index, target.tf32,
                          backend::gpu::print_kernels(schedule.program, target)};
  compiled.code.image = backend::open_gpu(target.device, target.index).compile(compiled.code.image);
  const rewrite::Uses uses(f);
  for (int i = 0; i < std::ssize(f.parameters()); ++i) {
    const bool is_written =
        std::ranges::count(schedule.in_place, i, &schedule::InPlace::parameter) > 0;
    if (uses.count(f.parameters()[i]) == 0 && !is_written) compiled.unread.push_back(i);
  }
  return compiled;
}

GpuProgram::GpuProgram(runtime::Entry entry, const GpuCompiled& compiled,
                       const schedule::Schedule& schedule)
    : gpu_(backend::open_gpu(compiled.device, compiled.index)),
      caller_(entry, gpu_, compiled.code, compiled.tf32),
      unread_(compiled.unread),
      in_place_(schedule.in_place) {
  std::ranges::copy_if(schedule.caches, std::back_inserter(given_up_),
                       &schedule::Cache::is_given_up);
  for (const Array& constant : schedule.constants) constants_.push_back(gpu_.copy_of(constant));
}

Array GpuProgram::upload(const Array& array) const {
  return Mirror::at(array, gpu_.copy_of(array));
}

runtime::CallResult GpuProgram::call(const std::vector<Array>& packed,
                                     const std::vector<Array>& arguments,
                                     const std::int64_t* integers, std::int64_t* bound,
                                     const runtime::CallOptions& options) const {
  std::vector<Memory> inputs(arguments.size());
  for (int i = 0; i < std::ssize(arguments); ++i) {
    if (!std::ranges::binary_search(unread_, i)) inputs[i] = gpu_.copy_of(arguments[i]);
  }
  inputs.reserve(arguments.size() + packed.size());
  for (const Array& array : packed) inputs.push_back(gpu_.copy_of(array));
  std::vector<void*> buffers;
  buffers.reserve(inputs.size() + constants_.size() + 1);
  for (const auto* memories : {&std::as_const(inputs), &constants_}) {
    for (const Memory& memory : *memories)
      buffers.push_back(memory ? std::bit_cast<void*>(memory->address()) : nullptr);
  }
  buffers.push_back(bound);

  std::vector<runtime::Offer> offers(given_up_.empty() ? 0 : options.output_count);
  for (const schedule::Cache& cache : given_up_) {
    const std::size_t bytes = arguments[cache.parameter].bytes();
    offers[cache.result] = {buffers[cache.parameter], bytes, bytes};
  }
  runtime::CallOptions terms = options;
  terms.memory.offers = offers;
  runtime::CallResult outcome = caller_.call(buffers.data(), integers, terms);
  for (const schedule::Cache& cache : given_up_) {
    // It has taken the offer, or the call has failed before that.
    if (outcome.outputs[cache.result] || !inputs[cache.parameter]) continue;
    Mirror::keep_only(arguments[cache.parameter], inputs[cache.parameter]);
    outcome.outputs[cache.result] = inputs[cache.parameter];
  }
  for (const schedule::InPlace& pair : in_place_) {
    Mirror::keep_only(arguments[pair.parameter], inputs[pair.parameter]);
    outcome.outputs[pair.result] = inputs[pair.parameter];
  }
  return outcome;
}

Array GpuProgram::result(const Array& like, const std::shared_ptr<void>& output, void* room) {
  const auto memory = std::static_pointer_cast<runtime::GpuMemory>(output);
  if (room == nullptr) return Mirror::at(like, memory);
  memory->download(room, like.bytes());
  return Array::view(like.dtype(), like.shape(), room);
}

void GpuProgram::call_native(const ir::Node& node, const std::vector<Array>& operands,
                             const std::vector<Array>& results) const {
  const auto address_of = [](const Array& x) {
    return std::bit_cast<runtime::GpuAddress>(x.data());
  };
  const auto room_for = [](std::vector<Array> arrays) {
    for (Array& x : arrays) x = Array::allocate(x.dtype(), x.shape());
    return arrays;
  };
  std::vector<Array> inputs = room_for(operands);
  std::vector<Array> outputs = room_for(results);
  for (std::size_t i = 0; i < inputs.size(); ++i)
    gpu_.read(inputs[i].data(), address_of(operands[i]), inputs[i].bytes());
  ir::call_native(node, inputs, outputs);
  for (std::size_t i = 0; i < outputs.size(); ++i)
    gpu_.write(address_of(results[i]), outputs[i].data(), outputs[i].bytes());
}

}  // namespace plait::driver
