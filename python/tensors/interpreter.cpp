#include "tensors/interpreter.hpp"

#include <plait/error.hpp>

#include <atomic>
#include <mutex>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "interruptions.hpp"

namespace plait::python {
namespace {

/// The line at which this thread has released the GIL.
thread_local detail::ScriptLine line_when_unlocked;

/// The name of a frame's file, with static storage; null for one of the package's own.
const char* user_file(PyFrameObject* frame) {
  // The GIL guards it. Nodes that outlive the interpreter point into it, so it is never destroyed.
  static auto& known = *std::make_unique<std::unordered_map<PyObject*, const char*>>().release();
  const nb::object code = nb::steal(reinterpret_cast<PyObject*>(PyFrame_GetCode(frame)));
  PyObject* const name = reinterpret_cast<PyCodeObject*>(code.ptr())->co_filename;
  if (const auto found = known.find(name); found != known.end()) return found->second;

  const auto globals = nb::steal<nb::dict>(PyFrame_GetGlobals(frame));
  const nb::str package(globals.get("__package__", nb::none()));
  const auto text = nb::cast<nb::bytes>(nb::handle(name).attr("encode")("utf-8", "replace"));
  // An axis is the library's way to intern a string.
  const char* file = package.equal(nb::str("plait")) ? nullptr : Axis(text.c_str()).name().data();
  return known[Py_NewRef(name)] = file;
}

detail::ScriptLine python_line() {
  if (!nb::is_alive() || PyGILState_Check() == 0) return line_when_unlocked;
  nb::object frame = nb::borrow(reinterpret_cast<PyObject*>(PyEval_GetFrame()));
  while (frame.is_valid()) {
    auto* const current = reinterpret_cast<PyFrameObject*>(frame.ptr());
    if (const char* file = user_file(current)) return {file, PyFrame_GetLineNumber(current)};
    frame = nb::steal(reinterpret_cast<PyObject*>(PyFrame_GetBack(current)));
  }
  return {};
}

std::string at_python_line(const std::string& message) {
  const auto [file, line] = python_line();
  if (file == nullptr) return message;
  const std::string_view path = file;
  return std::string(path.substr(path.rfind('/') + 1)) + ":" + std::to_string(line) + ": " +
         message;
}

/// What `destroy_later` was given.
struct Garbage {
  std::mutex mutex;
  std::vector<std::pair<const void*, void (*)(const void*)>> items;
  std::atomic<bool> is_waiting = false;
};

Garbage& garbage() {
  static Garbage* const all = std::make_unique<Garbage>().release();
  return *all;
}

int collect_garbage(void* /*unused*/) {
  if (!garbage().is_waiting) return 0;
  std::unique_lock lock(garbage().mutex);
  const auto items = std::exchange(garbage().items, {});
  garbage().is_waiting = false;
  lock.unlock();
  for (const auto& [pointer, destroy] : items) destroy(pointer);
  return 0;
}

}  // namespace

void connect_to_library() {
  detail::set_line_finder(python_line);
  detail::set_stop_maker([]() -> std::function<bool()> {
    if (line_when_unlocked.file == nullptr) return nullptr;
    return Interruptions(Py_None);
  });
}

void fail(const std::string& message) { throw Error(at_python_line(message)); }
void fail_type(const std::string& message) {
  throw nb::type_error(at_python_line(message).c_str());
}

Unlocked::Unlocked() : outer_line_(std::exchange(line_when_unlocked, python_line())) {
  // Only the main thread makes pending calls, and it may be waiting for this one.
  collect_garbage(nullptr);
  released_.emplace();
}

Unlocked::~Unlocked() { line_when_unlocked = outer_line_; }

void destroy_later(const void* pointer, void (*destroy)(const void*)) {
  if (Py_IsInitialized() == 0) return;
  const std::lock_guard lock(garbage().mutex);
  garbage().items.emplace_back(pointer, destroy);
  if (!garbage().is_waiting.exchange(true)) Py_AddPendingCall(collect_garbage, nullptr);
}

nb::handle imported(const char* module, const char* name) {
  return nb::object(nb::module_::import_(module).attr(name)).release();
}

std::string class_name(nb::handle value) { return nb::inst_name(value).c_str(); }

}  // namespace plait::python
