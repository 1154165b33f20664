#pragma once

#include <plait/array.hpp>
#include <plait/executable.hpp>
#include <plait/export.hpp>
#include <plait/model.hpp>

#include <memory>
#include <string>
#include <vector>

namespace plait {

/// An output that is the next call's input. A `*` in both names stands for the same text:
/// `{"present.*", "past_key_values.*"}`.
struct Kept {
  std::string output;
  std::string input;
};

/// A compiled model that keeps some of its outputs from call to call: a key/value cache, or a
/// recurrent network's hidden state. An output that is its input with more appended grows in place.
///
/// A copy shares the compilation, and goes on from the same state independently. Copies may run on
/// different threads; the calls of one session take turns. A call that throws changes nothing.
class PLAIT_API StatefulSession {
 public:
  /// It takes `model` as `compile` does.
  StatefulSession(Model model, const std::vector<Kept>& kept, const CompileOptions& options = {});
  StatefulSession(const StatefulSession& other);
  StatefulSession(StatefulSession&& other) noexcept;
  StatefulSession& operator=(StatefulSession other) noexcept;
  ~StatefulSession();

  /// The model's inputs and outputs that are not kept, and the inputs that are.
  [[nodiscard]] const std::vector<Port>& inputs() const;
  [[nodiscard]] const std::vector<Port>& outputs() const;
  [[nodiscard]] const std::vector<Port>& states() const;

  /// As those of `Executable`. `profile` leaves the state as it is.
  std::vector<Array> run(const std::vector<Array>& inputs, RunOptions options = {});
  [[nodiscard]] std::vector<Array> arrange(const NamedArrays& inputs) const;
  [[nodiscard]] Profile profile(const std::vector<Array>& inputs);

  /// Each takes the name of one of `states()`, and copies the elements.
  [[nodiscard]] Array get_state(const std::string& name) const;
  void set_state(const std::string& name, const Array& value);

  /// Back to the start: zeros, whose extents follow from the next call's inputs. An axis that grows
  /// is empty.
  void reset_state();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace plait
