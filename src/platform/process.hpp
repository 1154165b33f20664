#pragma once

#include <cstdint>

namespace plait::platform {

/// Never 0. The child of a fork has another.
std::int64_t process_id();

/// From now on, the child of each fork calls `handler` first, on its only thread.
void call_in_forked_children(void (*handler)());

/// From the system, so the child of a fork does not repeat its parent's. Throws `Error` if it has
/// none.
std::uint64_t random_bits();

/// The most memory that the process has had at once.
std::int64_t peak_resident_bytes();

/// Makes going over a limit on file size an ordinary failed write, and not the end of the process.
/// That is for a program to decide, not for a library.
void survive_file_size_limit();

}  // namespace plait::platform
