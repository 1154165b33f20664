#include "schedule/emit/kernel_writer.hpp"

#include <algorithm>
#include <ranges>

#include "loop/free_symbols.hpp"
#include "schedule/plan/memory_plan.hpp"

namespace plait::schedule {

int Library::add_kernel(loop::Routine routine) {
  const char* kind = routine.kind == loop::Routine::Kind::helper ? "helper" : "kernel";
  const auto [entry, is_new] = positions_.emplace(kind + body_text(routine), routines.size());
  if (is_new) routines.push_back(std::move(routine));
  return entry->second;
}

int Library::helper(const std::string& name, const std::function<loop::Routine()>& generate) {
  const auto [entry, is_new] = positions_.emplace(name, routines.size());
  if (is_new) routines.push_back(generate());
  return entry->second;
}

int Library::add_failure(Failure failure) {
  failures.push_back(std::move(failure));
  return static_cast<int>(failures.size());
}

bool KernelWriter::is_output(const Value& value) const {
  return std::ranges::count(kernel.outputs, value, &Element::value) > 0;
}

bool KernelWriter::is_stored(const Value& value) const {
  return value.as<ir::Constant>() != nullptr || plan_.fusion.stored.contains(value);
}

loop::Address KernelWriter::address_of(const Value& value, const Index& index) {
  const Element element = locate(value, index);
  return {buffer_of(element.value), element.offset()};
}

Element KernelWriter::locate(const Value& value, const Index& index) const {
  return plan_.assembly.locate(
      look_through_views(value, index, [&](const Value& x) { return is_stored(x); }));
}

loop::Buffer KernelWriter::buffer_of(const Value& stored) {
  const Value& home = plan_.home_of(stored);
  auto found = std::ranges::find(buffers_, home, &std::pair<Value, loop::Buffer>::first);
  if (found == buffers_.end()) {
    found = buffers_.emplace(buffers_.end(), home, builder.new_buffer(stored.dtype()));
  }
  return found->second;
}

std::vector<loop::Address> KernelWriter::streamed_by_epilogue(Index index) {
  index = kernel.root_index(std::move(index));
  sym::Substitution positions;
  for (std::size_t axis = 0; axis < index.size(); ++axis) {
    if (const auto symbol = kernel.index[axis].symbol()) positions.emplace(*symbol, index[axis]);
  }
  std::vector<loop::Address> addresses;
  addresses.reserve(kernel.outputs.size() + kernel.reads.size());
  for (const Element& output : kernel.outputs) {
    if (output.value.node == kernel.root.node && output.value != kernel.root) continue;
    addresses.push_back(address_of(output.value, substitute(output.index, positions)));
  }
  for (const auto& [value, offset] : kernel.reads) {
    if (offset == flatten(kernel.root.shape(), kernel.index)) {
      const Value whole = locate(value, Index(value.rank())).value;
      addresses.push_back({buffer_of(whole), substitute(*offset, positions)});
    }
  }
  return addresses;
}

loop::Buffer KernelWriter::scratch(DType dtype, const Expr& elements) {
  if (!scratch_) scratch_ = builder.new_buffer(DType::u8);
  const Expr start = (group_size > 0 ? Expr(0) : worker_ * scratch_stride_) +
                     on_host(shared_bytes_ + scratch_bytes_);
  scratch_bytes_ = scratch_bytes_ + aligned_bytes({dtype, {elements}});
  return builder.alias(dtype, {*scratch_, start});
}

loop::Buffer KernelWriter::shared_scratch(DType dtype, const Expr& elements) {
  if (!scratch_) scratch_ = builder.new_buffer(DType::u8);
  const Expr start = on_host(shared_bytes_);
  shared_bytes_ = shared_bytes_ + aligned_bytes({dtype, {elements}});
  return builder.alias(dtype, {*scratch_, start});
}

Expr KernelWriter::on_host(const Expr& value) {
  if (value.constant() || value.symbol()) return value;
  return definitions_.emplace_back(Symbol::bounded("h", value.bounds(), likely(value)), value)
      .first;
}

KernelLaunch KernelWriter::finish(std::string name, const Expr& tasks) {
  loop::Routine routine = {.kind = band ? loop::Routine::Kind::helper : loop::Routine::Kind::kernel,
                           .name = std::move(name),
                           .integers = {task_, worker_},
                           .body = builder.finish(),
                           .group_size = group_size};
  KernelLaunch launch = {.definitions = definitions_, .tasks = tasks};
  for (const auto& [value, buffer] : buffers_) {
    launch.buffers.push_back(value);
    routine.buffers.push_back(buffer);
  }
  if (scratch_) {
    routine.buffers.push_back(*scratch_);
    launch.definitions.emplace_back(scratch_stride_, scratch_bytes_);
    // The host cannot plan memory in terms of symbols that it defines only at the launch.
    Expr bytes = shared_bytes_ + scratch_bytes_ * (group_size > 0 ? Expr(1) : library.threads());
    for (const auto& definition : definitions_ | std::views::reverse) {
      bytes = substitute(bytes, {definition});
    }
    launch.scratch_bytes = bytes;
  }
  for (const Symbol& symbol : free_symbols(routine.body)) {
    if (symbol == task_ || symbol == worker_) continue;
    routine.integers.push_back(symbol);
    launch.integers.emplace_back(symbol);
  }
  launch.routine = library.add_kernel(std::move(routine));
  return launch;
}

}  // namespace plait::schedule
