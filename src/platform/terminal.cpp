#include "platform/terminal.hpp"

#include <sys/ioctl.h>
#include <unistd.h>

namespace plait::platform {

bool errors_go_to_terminal() { return ::isatty(STDERR_FILENO) != 0; }

std::optional<std::size_t> terminal_width() {
  winsize size = {};
  if (::ioctl(STDERR_FILENO, TIOCGWINSZ, &size) != 0 || size.ws_col == 0) return std::nullopt;
  return size.ws_col;
}

}  // namespace plait::platform
