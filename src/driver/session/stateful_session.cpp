#include <plait/state.hpp>

#include <algorithm>
#include <cstring>
#include <mutex>
#include <optional>

#include "base/error.hpp"
#include "base/mirror.hpp"
#include "base/text.hpp"
#include "driver/model.hpp"
#include "driver/session/executable.hpp"
#include "driver/session/feedbacks.hpp"
#include "ir/arguments.hpp"
#include "transform/places/places.hpp"

namespace plait {
namespace driver {

/// What the copies of a session share.
struct SessionCode {
  std::vector<Feedback> feedbacks;
  /// For each feedback: the ports at its ends, and how it grows in place, if it does.
  std::vector<Port> states;
  std::vector<Port> sources;
  std::vector<std::optional<Growth>> growths;
  /// The ports that are not kept, and their positions among the model's.
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  ir::AxisList input_positions;
  ir::AxisList output_positions;
  std::size_t result_count = 0;
  /// The model's own, if anything grows in place. `executable` then takes the buffers after them.
  std::vector<ir::Value> parameters;
  std::optional<Executable> executable;
};

namespace {

SessionCode compile_session(const Model& model, const std::vector<Kept>& kept,
                            const CompileOptions& options) {
  SessionCode code = {.feedbacks = find_feedbacks(model, kept)};
  ir::AxisList parameters;
  ir::AxisList results;
  for (const Feedback& feedback : code.feedbacks) {
    parameters.push_back(feedback.parameter);
    results.push_back(feedback.result);
  }
  code.states = ir::pick(model.inputs(), parameters);
  code.sources = ir::pick(model.outputs(), results);
  code.input_positions = ir::other_axes(static_cast<int>(model.inputs().size()), parameters);
  code.output_positions = ir::other_axes(static_cast<int>(model.outputs().size()), results);
  code.inputs = ir::pick(model.inputs(), code.input_positions);
  code.outputs = ir::pick(model.outputs(), code.output_positions);
  code.growths.resize(code.feedbacks.size());
  code.result_count = model.outputs().size();

  if (options.device != Device::reference && has_general_function(model) &&
      !transform::has_places(model.state().function())) {
    const ir::Function& f = model.state().function();
    const Appending appending = append_in_place(f, code.feedbacks);
    if (!appending.in_place.empty()) {
      code.growths = appending.growths;
      code.parameters = f.parameters();
      code.executable = compile_in_place(appending.function, options, appending.in_place);
      return code;
    }
  }
  code.executable = compile_for_session(model, options);
  return code;
}

/// From room for the session's outputs to room for the model's, of which the kept ones get none.
void add_kept_outputs(std::vector<std::span<std::byte>>& rooms, const SessionCode& code) {
  if (rooms.empty()) return;
  if (rooms.size() != code.outputs.size()) {
    fail("expected room for {} outputs, but got it for {}", code.outputs.size(), rooms.size());
  }
  std::vector<std::span<std::byte>> all(code.result_count);
  for (std::size_t i = 0; i < rooms.size(); ++i) all[code.output_positions[i]] = rooms[i];
  rooms = std::move(all);
}

/// A new array like `x` but for the extent of `axis`, with the first `count` positions of `x`.
Array resized(const Array& x, int axis, std::int64_t extent, std::int64_t count) {
  std::vector<std::int64_t> shape = x.shape();
  shape[axis] = extent;
  Array result = Array::allocate(x.dtype(), shape);
  if (count == 0 || result.size() == 0) return result;
  std::size_t rows = 1;
  for (int outer = 0; outer < axis; ++outer) rows *= shape[outer];
  const std::size_t from = x.bytes() / rows;
  const std::size_t to = result.bytes() / rows;
  for (std::size_t row = 0; row < rows; ++row) {
    std::memcpy(static_cast<std::byte*>(result.data()) + row * to,
                static_cast<const std::byte*>(x.data()) + row * from, to / extent * count);
  }
  return result;
}

}  // namespace

/// The value of one state.
struct HeldState {
  /// If it grows in place, this is its buffer: only `length` positions of the axis are in use.
  Array array;
  std::int64_t length = 0;

  HeldState(Array value, const std::optional<Growth>& growth)
      : array(std::move(value)), length(growth ? array.shape()[growth->axis] : 0) {}

  [[nodiscard]] Array copy(const std::optional<Growth>& growth) const {
    return growth ? resized(array, growth->axis, length, length) : array.copy();
  }

  /// The model's own argument. Of one that grows in place, only the extents are used.
  [[nodiscard]] Array argument(const std::optional<Growth>& growth) const {
    if (!growth) return array;
    std::vector<std::int64_t> shape = array.shape();
    shape[growth->axis] = length;
    return Array::view(array.dtype(), std::move(shape),
                       Mirror::has_mirror(array) ? nullptr : array.data());
  }

  /// Doubling moves each element about once, however long the state gets.
  void reserve(int axis, std::int64_t needed) {
    const std::int64_t capacity = array.shape()[axis];
    if (needed > capacity) array = resized(array, axis, std::max(needed, 2 * length), length);
  }
};

/// One call of the executable, and the states that it starts from.
struct SessionCall {
  std::vector<Array> arguments;
  std::vector<HeldState> held;
  /// What the `length` of each will be.
  std::vector<std::int64_t> lengths;
};

}  // namespace driver

struct StatefulSession::State {
  std::shared_ptr<const driver::SessionCode> code;
  /// For each feedback; absent at the start.
  std::vector<std::optional<driver::HeldState>> held;
  std::mutex mutex;

  [[nodiscard]] std::size_t position_of(const std::string& name) const {
    const auto found = std::ranges::find(code->states, name, &Port::name);
    if (found == code->states.end()) {
      fail("there is no state \"{}\"; the states are [{}]", name,
           join(code->states, ", ", [](const Port& port) { return '"' + port.name + '"'; }));
    }
    return found - code->states.begin();
  }

  [[nodiscard]] driver::HeldState current(std::size_t i,
                                          const std::vector<Array>& inputs = {}) const {
    if (const std::optional<driver::HeldState>& value = held[i]) return *value;
    return {driver::first_state(code->states[i], code->sources[i], code->inputs, inputs),
            code->growths[i]};
  }

  driver::SessionCall prepare(const std::vector<Array>& inputs) {
    if (inputs.size() != code->inputs.size()) {
      fail("expected {} inputs, but got {}", code->inputs.size(), inputs.size());
    }
    driver::SessionCall call = {.arguments = std::vector<Array>(inputs.size() + held.size()),
                                .lengths = std::vector<std::int64_t>(held.size())};
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      call.arguments[code->input_positions[i]] = inputs[i];
    }
    for (std::size_t i = 0; i < held.size(); ++i) {
      call.arguments[code->feedbacks[i].parameter] =
          call.held.emplace_back(current(i, inputs)).argument(code->growths[i]);
    }
    if (!code->parameters.empty()) add_buffers(call);
    return call;
  }

  void add_buffers(driver::SessionCall& call) {
    const sym::Values extents = ir::bind_arguments(code->parameters, call.arguments);
    for (std::size_t i = 0; i < held.size(); ++i) {
      const std::optional<driver::Growth>& growth = code->growths[i];
      if (!growth) continue;
      call.lengths[i] = evaluate(growth->length, extents);
      call.held[i].reserve(growth->axis, call.lengths[i]);
      call.arguments.push_back(call.held[i].array);
      // The same value in more room. This frees each old buffer before the next new one is made.
      if (held[i]) held[i] = call.held[i];
    }
  }
};

StatefulSession::StatefulSession(const Model& model, const std::vector<Kept>& kept,
                                 const CompileOptions& options)
    : state_(std::make_unique<State>()) {
  state_->code =
      std::make_shared<const driver::SessionCode>(driver::compile_session(model, kept, options));
  state_->held.resize(states().size());
}

StatefulSession::StatefulSession(const StatefulSession& other) : state_(std::make_unique<State>()) {
  const std::scoped_lock lock(other.state_->mutex);
  state_->code = other.state_->code;
  state_->held = other.state_->held;
  for (std::size_t i = 0; i < state_->held.size(); ++i) {
    // Nothing writes to a state that does not grow in place, so that one can be shared.
    std::optional<driver::HeldState>& held = state_->held[i];
    if (held && state_->code->growths[i]) held->array = held->copy(state_->code->growths[i]);
  }
}

StatefulSession::StatefulSession(StatefulSession&& other) noexcept = default;
StatefulSession::~StatefulSession() = default;

StatefulSession& StatefulSession::operator=(StatefulSession other) noexcept {
  state_ = std::move(other.state_);
  return *this;
}

const std::vector<Port>& StatefulSession::inputs() const { return state_->code->inputs; }
const std::vector<Port>& StatefulSession::outputs() const { return state_->code->outputs; }
const std::vector<Port>& StatefulSession::states() const { return state_->code->states; }

std::vector<Array> StatefulSession::run(const std::vector<Array>& inputs, RunOptions options) {
  const std::scoped_lock lock(state_->mutex);
  const driver::SessionCode& code = *state_->code;
  driver::add_kept_outputs(options.outputs, code);
  driver::SessionCall call = state_->prepare(inputs);
  std::vector<Array> results = code.executable.value().run(call.arguments, options);
  for (std::size_t i = 0; i < call.held.size(); ++i) {
    call.held[i].array = std::move(results[code.feedbacks[i].result]);
    call.held[i].length = call.lengths[i];
    state_->held[i] = std::move(call.held[i]);
  }
  results = ir::pick(results, code.output_positions);
  Mirror::make_plain(results);
  return results;
}

std::vector<Array> StatefulSession::arrange(const NamedArrays& inputs) const {
  return driver::arrange(inputs, state_->code->inputs);
}

Profile StatefulSession::profile(const std::vector<Array>& inputs) {
  const std::scoped_lock lock(state_->mutex);
  return state_->code->executable.value().profile(state_->prepare(inputs).arguments);
}

Array StatefulSession::get_state(const std::string& name) const {
  const std::scoped_lock lock(state_->mutex);
  const std::size_t i = state_->position_of(name);
  return state_->current(i).copy(state_->code->growths[i]);
}

void StatefulSession::set_state(const std::string& name, const Array& value) {
  const std::scoped_lock lock(state_->mutex);
  const std::size_t i = state_->position_of(name);
  driver::require_fit(states()[i], value);
  state_->held[i] = driver::HeldState(value.copy(), state_->code->growths[i]);
}

void StatefulSession::reset_state() {
  const std::scoped_lock lock(state_->mutex);
  std::ranges::fill(state_->held, std::nullopt);
}

}  // namespace plait
