#pragma once

#include <plait/executable.hpp>

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "driver/run/runner.hpp"
#include "formats/onnx/import.hpp"

namespace plait::driver {

/// What an import found out about a call that is bad. It refuses the next such call at once, so a
/// server that is sent many does not import and compile for each.
class FailedCall {
 public:
  /// Runs an observer on the arguments at hand.
  using Observe = std::function<std::int64_t(const Runner&)>;

  /// `observers` gave the import its observations. If there is one more, it failed.
  FailedCall(const onnx::Specialized& import, std::vector<RunnerPtr> observers,
             const NamedArrays& arguments);

  /// Throws the `Error` that an import for `arguments` would end in, if that is known. Otherwise
  /// gives whether that import is known to make `observations`.
  [[nodiscard]] bool replay(const NamedArrays& arguments, const Observe& observe) const;
  [[nodiscard]] const std::vector<std::int64_t>& observations() const {
    return guards_.observations;
  }

 private:
  std::vector<ir::Value> parameters_;
  onnx::Guards guards_;
  std::vector<RunnerPtr> observers_;
  std::optional<ir::Check> unmet_;
  /// Empty unless the import itself failed.
  std::string fault_;
};

}  // namespace plait::driver
