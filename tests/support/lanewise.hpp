#pragma once

// Compiles small pieces of loop IR, and runs them on arrays.

#include <plait/array.hpp>

#include <functional>
#include <vector>

#include "backend/llvm/backend.hpp"
#include "loop/builder.hpp"
#include "runtime/call.hpp"

namespace plait::testing {

/// A program whose host hands its own parameters to one task of `kernel`.
inline loop::Program launch_once(loop::Routine kernel) {
  loop::Program program;
  loop::Launch launch{.routine = 0, .tasks = 1, .site = 0};
  program.host = {.kind = loop::Routine::Kind::host, .buffers = kernel.buffers};
  program.host.integers = kernel.integers;
  for (const loop::Buffer& buffer : kernel.buffers) launch.buffers.push_back({buffer, 0});
  launch.integers.assign(kernel.integers.begin(), kernel.integers.end());
  program.host.body.push_back({launch});
  kernel.integers.insert(kernel.integers.begin(),
                         {sym::Symbol::extent("task"), sym::Symbol::extent("worker")});
  program.routines.push_back(std::move(kernel));
  return program;
}

/// Compiles `program` once, for any number of runs.
class CompiledLoops {
 public:
  explicit CompiledLoops(const loop::Program& program,
                         const Target& target = backend::host_target())
      : code_(backend::load_code(backend::generate_objects(program, target))),
        caller_(code_.entry) {}

  runtime::CallResult operator()(const std::vector<void*>& buffers,
                                 const std::vector<std::int64_t>& integers = {},
                                 const runtime::CallOptions& options = {}) const {
    return caller_.call(buffers.data(), integers.data(), options);
  }

 private:
  backend::LoadedCode code_;
  runtime::Caller caller_;
};

using Registers = std::vector<loop::Register>;
using LanewiseBody = std::function<Registers(loop::Builder&, const Registers&)>;

/// Has a buffer for each input, then one for each result. Each holds `size` elements.
inline loop::Program lanewise_program(const std::vector<DType>& inputs, std::int64_t size,
                                      int lanes, const LanewiseBody& body) {
  loop::Builder builder;
  loop::Routine kernel{.name = "lanewise"};
  const sym::Symbol lane = builder.lanes(lanes);
  builder.repeat((size + lanes - 1) / lanes, [&](const sym::Expr& vector) {
    const sym::Expr position = vector * lanes + lane;
    std::optional<loop::Register> inside;
    if (size % lanes != 0) {
      inside =
          builder.compare(CompareOp::less, builder.index(position, lanes), builder.index(size));
    }
    const auto next_buffer = [&](DType dtype) {
      return loop::Address{kernel.buffers.emplace_back(builder.new_buffer(dtype)), position};
    };
    Registers operands;
    operands.reserve(inputs.size());
    for (const DType dtype : inputs) {
      operands.push_back(builder.load(next_buffer(dtype), lanes, inside));
    }
    for (const loop::Register& result : body(builder, operands)) {
      builder.store(next_buffer(result.dtype), result, inside);
    }
  });
  kernel.body = builder.finish();
  return launch_once(std::move(kernel));
}

/// Gives an array for each register that `body` gives. The inputs have one size, above 0.
inline std::vector<Array> run_lanewise(std::vector<Array> inputs, int lanes,
                                       const LanewiseBody& body,
                                       const Target& target = backend::host_target()) {
  std::vector<DType> dtypes;
  std::vector<void*> buffers;
  for (Array& input : inputs) {
    dtypes.push_back(input.dtype());
    buffers.push_back(input.data());
  }
  const loop::Program program = lanewise_program(dtypes, inputs[0].size(), lanes, body);
  std::vector<Array> outputs;
  while (buffers.size() < program.host.buffers.size()) {
    const DType dtype = program.host.buffers[buffers.size()].dtype;
    buffers.push_back(outputs.emplace_back(Array::allocate(dtype, inputs[0].shape())).data());
  }
  CompiledLoops(program, target)(buffers);
  return outputs;
}

}  // namespace plait::testing
