#include "platform/process.hpp"

#include <plait/error.hpp>
#include <pthread.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <system_error>

#include "platform/threads.h"

namespace plait::platform {

std::int64_t process_id() { return plait_process_id_(); }

void call_in_forked_children(void (*handler)()) { ::pthread_atfork(nullptr, nullptr, handler); }

std::uint64_t random_bits() {
  std::uint64_t bits = 0;
  if (::getentropy(&bits, sizeof bits) != 0) {
    throw Error("the system gives no random bits: " + std::generic_category().message(errno));
  }
  return bits;
}

std::int64_t peak_resident_bytes() {
  rusage usage = {};
  ::getrusage(RUSAGE_SELF, &usage);
  return std::int64_t{usage.ru_maxrss} * 1024;
}

void survive_file_size_limit() { std::signal(SIGXFSZ, SIG_IGN); }

}  // namespace plait::platform
