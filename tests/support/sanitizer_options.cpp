// The sanitizers call these by name, if they are linked.

// NOLINTBEGIN(readability-identifier-naming)

/// LLVM's inline allocators poison memory that its uninstrumented libraries then hand out. Some
/// tests ask for more memory than there is.
extern "C" [[gnu::visibility("default")]] const char* __asan_default_options() {
  return "allow_user_poisoning=0:allocator_may_return_null=1";
}

/// PoCL leaks a little when it builds a program.
extern "C" [[gnu::visibility("default")]] const char* __lsan_default_suppressions() {
  return "leak:libpocl.so\n";
}

/// A test starts threads in a forked child.
extern "C" [[gnu::visibility("default")]] const char* __tsan_default_options() {
  return "die_after_fork=0:allocator_may_return_null=1";
}

/// LLVM publishes its lazy globals with atomics, which its uninstrumented libraries do not report.
extern "C" [[gnu::visibility("default")]] const char* __tsan_default_suppressions() {
  return "race:llvm::object_creator\n";
}

// NOLINTEND(readability-identifier-naming)
