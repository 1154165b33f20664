// The functions on a `plait_session`.

#include <plait/c_api.h>
#include <plait/declarations.hpp>
#include <plait/executable.hpp>
#include <plait/state.hpp>

#include <algorithm>
#include <memory>
#include <utility>
#include <variant>

#include "base/error.hpp"
#include "c_api/arguments.hpp"
#include "c_api/options.hpp"
#include "c_api/ports.hpp"
#include "c_api/tensors.hpp"

namespace plait::c_api {

struct SessionPorts {
  SessionPorts(const auto& compiled, std::vector<Port> kept, std::vector<Port> optional)
      : inputs(compiled.inputs(), "inputs"),
        outputs(compiled.outputs(), "outputs"),
        states(std::move(kept), "states"),
        optional_inputs(std::move(optional), "optional inputs") {}

  PortList inputs;
  PortList outputs;
  PortList states;
  PortList optional_inputs;
};

}  // namespace plait::c_api

struct plait_session {
  /// Without state it is an `Executable`, whose calls need not take turns.
  std::variant<plait::Executable, plait::StatefulSession> compiled;
  std::shared_ptr<const plait::c_api::SessionPorts> ports;
};

namespace plait::c_api {
namespace {

std::unique_ptr<plait_session> open_session(Model model, const SessionOptions& options) {
  const auto session_of = [](auto compiled, std::vector<Port> states, std::vector<Port> optional) {
    auto ports = std::make_shared<SessionPorts>(compiled, std::move(states), std::move(optional));
    return std::make_unique<plait_session>(plait_session{std::move(compiled), std::move(ports)});
  };
  if (options.kept.empty()) {
    std::vector<Port> optional = declarations(model).optional_inputs;
    return session_of(compile(std::move(model), options.compile), {}, std::move(optional));
  }
  StatefulSession stateful(std::move(model), options.kept, options.compile);
  std::vector<Port> states = stateful.states();
  return session_of(std::move(stateful), std::move(states), {});
}

const PortList& ports_of(const plait_session* session, plait_port_kind kind) {
  const SessionPorts& ports = *non_null(session, "session")->ports;
  if (kind == PLAIT_INPUTS) return ports.inputs;
  if (kind == PLAIT_OUTPUTS) return ports.outputs;
  if (kind == PLAIT_STATES) return ports.states;
  if (kind == PLAIT_OPTIONAL_INPUTS) return ports.optional_inputs;
  refuse("kind is {}, but must be one of PLAIT_INPUTS to PLAIT_OPTIONAL_INPUTS", kind);
}

/// Views of the caller's inputs, in the order that `run` takes.
std::vector<Array> arranged_inputs(const plait_session& session, const plait_tensor* inputs,
                                   std::int64_t count) {
  const std::span tensors = checked_span(inputs, "inputs", count, "input_count");
  if (!tensors.empty() && tensors.front().name != nullptr) {
    const NamedArrays named = named_views_of(inputs, "inputs", count, "input_count");
    return std::visit([&](const auto& code) { return code.arrange(named); }, session.compiled);
  }
  const std::size_t expected = session.ports->inputs.ports().size();
  if (tensors.size() != expected) fail("expected {} inputs, but got {}", expected, count);
  std::vector<Array> views;
  views.reserve(expected);
  for (std::size_t i = 0; i < expected; ++i) {
    views.push_back(view_of(tensors[i], "inputs", i));
    if (tensors[i].name != nullptr) refuse("inputs[{}] has a name, but inputs[0] has none", i);
  }
  return views;
}

/// With the outputs' names, and arrays that are still empty. It is made before a call, as nothing
/// may fail once the state has changed.
std::unique_ptr<plait_outputs> named_outputs(const plait_session& session) {
  auto outputs = std::make_unique<plait_outputs>();
  const std::vector<Port>& ports = session.ports->outputs.ports();
  outputs->arrays.reserve(ports.size());
  for (const Port& port : ports) outputs->arrays.emplace_back(port.name, Array());
  return outputs;
}

bool has_room_for_all(const RunOptions& options) {
  const auto is_given = [](std::span<std::byte> room) { return room.data() != nullptr; };
  return !options.outputs.empty() && std::ranges::all_of(options.outputs, is_given);
}

void run_session(plait_session& session, const std::vector<Array>& inputs,
                 const RunOptions& options, plait_outputs** place) {
  if (place == nullptr && !has_room_for_all(options)) {
    refuse("outputs is null, but not every output is given room");
  }
  std::unique_ptr<plait_outputs> outputs = place != nullptr ? named_outputs(session) : nullptr;
  std::vector<Array> results =
      std::visit([&](auto& code) { return code.run(inputs, options); }, session.compiled);
  if (place == nullptr) return;
  for (std::size_t i = 0; i < results.size(); ++i) {
    outputs->arrays[i].second = std::move(results[i]);
  }
  *place = outputs.release();
}

template <class Session>
auto& stateful_part(Session* session, const char* name) {
  auto* stateful = std::get_if<StatefulSession>(&non_null(session, "session")->compiled);
  if (stateful == nullptr) fail("there is no state \"{}\": the session keeps no outputs", name);
  return *stateful;
}

}  // namespace
}  // namespace plait::c_api

using namespace plait::c_api;

PLAIT_API plait_status plait_session_open(const char* path, const plait_session_options* options,
                                          plait_session** session) {
  return guarded([&] {
    plait_session*& opened = cleared(session, "session");
    const SessionOptions settings = session_options_of(options, "options");
    opened = open_session(plait::load(non_null(path, "path")), settings).release();
  });
}

PLAIT_API plait_status plait_session_open_bytes(const void* bytes, int64_t byte_count,
                                                const plait_session_options* options,
                                                plait_session** session) {
  return guarded([&] {
    plait_session*& opened = cleared(session, "session");
    const SessionOptions settings = session_options_of(options, "options");
    opened = open_session(plait::load_bytes(checked_bytes(bytes, byte_count)), settings).release();
  });
}

PLAIT_API void plait_session_close(plait_session* session) {
  std::default_delete<plait_session>()(session);
}

PLAIT_API plait_status plait_session_port_count(const plait_session* session, plait_port_kind kind,
                                                int64_t* count) {
  return guarded([&] { *non_null(count, "count") = std::ssize(ports_of(session, kind).ports()); });
}

PLAIT_API plait_status plait_session_port(const plait_session* session, plait_port_kind kind,
                                          int64_t index, plait_port* port) {
  return guarded([&] { write_struct(ports_of(session, kind).at(index), port, "port"); });
}

PLAIT_API plait_status plait_session_run(plait_session* session, const plait_tensor* inputs,
                                         int64_t input_count, plait_outputs** outputs) {
  return plait_session_run_with(session, inputs, input_count, nullptr, outputs);
}

PLAIT_API plait_status plait_session_run_with(plait_session* session, const plait_tensor* inputs,
                                              int64_t input_count, const plait_run_options* options,
                                              plait_outputs** outputs) {
  return guarded([&] {
    if (outputs != nullptr) *outputs = nullptr;
    const std::vector<plait::Array> views =
        arranged_inputs(*non_null(session, "session"), inputs, input_count);
    run_session(*session, views, run_options_of(options), outputs);
  });
}

PLAIT_API plait_status plait_session_needs(const plait_session* session, const plait_tensor* inputs,
                                           int64_t input_count, plait_outputs** outputs,
                                           int64_t* workspace_bytes) {
  return guarded([&] {
    plait_outputs*& given = cleared(outputs, "outputs");
    const auto* code = std::get_if<plait::Executable>(&non_null(session, "session")->compiled);
    if (code == nullptr) plait::fail("a session that keeps state cannot tell what a call needs");
    const plait::Needs needs = code->needs(arranged_inputs(*session, inputs, input_count));
    std::unique_ptr<plait_outputs> shapes = named_outputs(*session);
    for (std::size_t i = 0; i < shapes->arrays.size(); ++i) {
      shapes->arrays[i].second =
          plait::Array::view(code->outputs()[i].dtype, needs.output_shapes[i], nullptr);
    }
    if (workspace_bytes != nullptr) *workspace_bytes = static_cast<int64_t>(needs.workspace_bytes);
    given = shapes.release();
  });
}

PLAIT_API plait_status plait_session_get_state(const plait_session* session, const char* name,
                                               plait_outputs** value) {
  return guarded([&] {
    plait_outputs*& given = cleared(value, "value");
    auto copy = std::make_unique<plait_outputs>();
    non_null(name, "name");
    copy->arrays.emplace_back(name, stateful_part(session, name).get_state(name));
    given = copy.release();
  });
}

PLAIT_API plait_status plait_session_set_state(plait_session* session, const plait_tensor* value) {
  return guarded([&] {
    const plait::Array view = view_of(*non_null(value, "value"), "value");
    if (value->name == nullptr) refuse("value has no name, but needs that of a state");
    stateful_part(session, value->name).set_state(value->name, view);
  });
}

PLAIT_API plait_status plait_session_reset_state(plait_session* session) {
  return guarded([&] {
    auto* stateful = std::get_if<plait::StatefulSession>(&non_null(session, "session")->compiled);
    if (stateful != nullptr) stateful->reset_state();
  });
}

PLAIT_API plait_status plait_session_fork(const plait_session* session, plait_session** copy) {
  return guarded([&] {
    plait_session*& given = cleared(copy, "copy");
    given = std::make_unique<plait_session>(*non_null(session, "session")).release();
  });
}
