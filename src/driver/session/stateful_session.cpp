#include <plait/state.hpp>

#include <algorithm>
#include <mutex>
#include <optional>
#include <typeinfo>

#include "base/error.hpp"
#include "base/mirror.hpp"
#include "base/text.hpp"
#include "driver/kv_cache/cache_buffer.hpp"
#include "driver/model.hpp"
#include "driver/session/executable.hpp"
#include "driver/session/feedbacks.hpp"

namespace plait {
namespace driver {

/// What the copies of a session share.
struct SessionCode {
  std::vector<Feedback> feedbacks;
  /// For each feedback: the ports at its ends, and the first of them with the extents that the
  /// model requires.
  std::vector<Port> states;
  std::vector<Port> sources;
  std::vector<Port> first_states;
  /// For each feedback, whether its output is its input unchanged, to which nothing writes.
  std::vector<bool> is_constant;
  /// The ports that are not kept, and their positions among the model's.
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  ir::AxisList input_positions;
  ir::AxisList output_positions;
  std::optional<Executable> executable;
};

namespace {

SessionCode compile_session(Model model, const std::vector<Kept>& kept,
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
  code.first_states = code.states;
  code.is_constant.resize(code.feedbacks.size());
  for (std::size_t i = 0; has_general_function(model) && i < parameters.size(); ++i) {
    const ir::Function& f = model.state().function();
    const ir::Value& past = f.parameters()[parameters[i]];
    code.first_states[i] = with_required_extents(code.states[i], past, f);
    code.is_constant[i] = f.results()[results[i]] == past;
  }
  code.executable = compile_for_session(std::move(model), options, code.feedbacks);
  return code;
}

/// From options for the session's outputs to those for the model's. The kept ones get no room.
void add_kept_outputs(RunOptions& options, const SessionCode& code) {
  if (options.check_results) {
    options.check_results = [check = options.check_results, &code](const std::vector<Array>& all) {
      check(ir::pick(all, code.output_positions));
    };
  }
  std::vector<std::span<std::byte>>& rooms = options.outputs;
  if (rooms.empty()) return;
  if (rooms.size() != code.outputs.size()) {
    fail("expected room for {} outputs, but got it for {}", code.outputs.size(), rooms.size());
  }
  std::vector<std::span<std::byte>> all(code.outputs.size() + code.feedbacks.size());
  for (std::size_t i = 0; i < rooms.size(); ++i) all[code.output_positions[i]] = rooms[i];
  rooms = std::move(all);
}

}  // namespace
}  // namespace driver

struct StatefulSession::State {
  std::shared_ptr<const driver::SessionCode> code;
  /// For each feedback; absent at the start.
  std::vector<std::optional<Array>> held;
  std::mutex mutex;

  [[nodiscard]] std::size_t position_of(const std::string& name) const {
    const auto found = std::ranges::find(code->states, name, &Port::name);
    if (found == code->states.end()) {
      fail("there is no state \"{}\"; the states are [{}]", name,
           join(code->states, ", ", [](const Port& port) { return '"' + port.name + '"'; }));
    }
    return found - code->states.begin();
  }

  [[nodiscard]] Array current(std::size_t i, const std::vector<Array>& inputs = {}) const {
    if (const std::optional<Array>& value = held[i]) return *value;
    return driver::first_state(code->first_states[i], code->sources[i], code->inputs, inputs);
  }

  /// The model's. A call may write to the states among them.
  [[nodiscard]] std::vector<Array> arguments_for(const std::vector<Array>& inputs) const {
    if (inputs.size() != code->inputs.size()) {
      fail("expected {} inputs, but got {}; the inputs that are not state are {}",
           code->inputs.size(), inputs.size(), driver::port_names(code->inputs));
    }
    std::vector<Array> arguments(inputs.size() + held.size());
    for (std::size_t i = 0; i < inputs.size(); ++i) arguments[code->input_positions[i]] = inputs[i];
    for (std::size_t i = 0; i < held.size(); ++i) {
      arguments[code->feedbacks[i].parameter] = current(i, inputs);
    }
    return arguments;
  }

  /// The model's results. The caller passes no state, so an error that is due to one says what to
  /// do.
  [[nodiscard]] std::vector<Array> run(const std::vector<Array>& inputs,
                                       const RunOptions& options) const {
    try {
      return code->executable.value().run(arguments_for(inputs), options);
    } catch (const Error& error) {
      if (typeid(error) != typeid(Error)) throw;  // Callers tell subclasses apart.
      for (std::size_t i = 0; i < held.size(); ++i) {
        const std::optional<Array>& state = held[i];
        if (!state) continue;
        const std::optional<Extent> extent = driver::conflicting_extent(
            code->states[i], code->sources[i], *state, code->inputs, inputs);
        if (!extent) continue;
        fail("{}; {} is {} in the session's state, until you call reset_state or set_state",
             error.what(), extent->text, extent->size.value_or(0));
      }
      throw;
    }
  }
};

StatefulSession::StatefulSession(Model model, const std::vector<Kept>& kept,
                                 const CompileOptions& options)
    : state_(std::make_unique<State>()) {
  state_->code = std::make_shared<const driver::SessionCode>(
      driver::compile_session(std::move(model), kept, options));
  state_->held.resize(states().size());
}

StatefulSession::StatefulSession(const StatefulSession& other) : state_(std::make_unique<State>()) {
  const std::scoped_lock lock(other.state_->mutex);
  state_->code = other.state_->code;
  state_->held = other.state_->held;
  for (std::size_t i = 0; i < state_->held.size(); ++i) {
    std::optional<Array>& held = state_->held[i];
    if (held && !state_->code->is_constant[i]) held = driver::CacheBuffer::copy(*held);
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
  driver::add_kept_outputs(options, code);
  std::vector<Array> results = state_->run(inputs, options);
  for (std::size_t i = 0; i < state_->held.size(); ++i) {
    state_->held[i] = std::move(results[code.feedbacks[i].result]);
  }
  results = ir::pick(results, code.output_positions);
  Mirror::make_plain(results);
  return results;
}

std::vector<Array> StatefulSession::arrange(const NamedArrays& inputs) const {
  return driver::arrange(inputs, state_->code->inputs);
}

Profile StatefulSession::profile(const std::vector<Array>& inputs) {
  const StatefulSession scratch = *this;
  return state_->code->executable.value().profile(scratch.state_->arguments_for(inputs));
}

Array StatefulSession::get_state(const std::string& name) const {
  const std::scoped_lock lock(state_->mutex);
  return driver::CacheBuffer::dense_copy(state_->current(state_->position_of(name)));
}

void StatefulSession::set_state(const std::string& name, const Array& value) {
  const std::scoped_lock lock(state_->mutex);
  const std::size_t i = state_->position_of(name);
  driver::require_fit(states()[i], value);
  state_->held[i] = value.copy();
}

void StatefulSession::reset_state() {
  const std::scoped_lock lock(state_->mutex);
  std::ranges::fill(state_->held, std::nullopt);
}

}  // namespace plait
