#include "c_api/status.hpp"

#include <algorithm>
#include <array>
#include <new>
#include <string_view>

namespace plait::c_api {
namespace {

/// Not a string: filling this cannot run out of memory, and it has no destructor, so it still
/// serves the calls that a program makes as it exits.
thread_local std::array<char, 4096> last_error = {};

bool continues_a_character(char byte) { return (static_cast<unsigned char>(byte) & 0xc0) == 0x80; }

plait_status report(plait_status status, std::string_view message) {
  const std::string_view ending = message.size() < last_error.size() ? "" : "...";
  if (!ending.empty()) {
    std::size_t length = last_error.size() - ending.size() - 1;
    while (length > 0 && continues_a_character(message[length])) --length;
    message = message.substr(0, length);
  }
  char* const end = std::ranges::copy(message, last_error.data()).out;
  *std::ranges::copy(ending, end).out = '\0';
  return status;
}

}  // namespace

plait_status report_exception() noexcept {
  try {
    throw;
  } catch (const InvalidArgument& error) {
    return report(PLAIT_INVALID_ARGUMENT, error.what());
  } catch (const Stopped& error) {
    return report(PLAIT_STOPPED, error.what());
  } catch (const std::bad_alloc&) {
    return report(PLAIT_FAILED, "out of memory");
  } catch (const std::exception& error) {
    return report(PLAIT_FAILED, error.what());
  } catch (...) {
    return report(PLAIT_FAILED, "the call was ended by an exception of an unknown type");
  }
}

}  // namespace plait::c_api

PLAIT_API const char* plait_last_error() { return plait::c_api::last_error.data(); }
