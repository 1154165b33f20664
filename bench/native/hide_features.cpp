// Once loaded, it makes this process see an x86 CPU with nothing beyond AVX2.
//
// Linux can have a thread's CPUID instructions fault (ARCH_SET_CPUID in arch_prctl(2)). The handler
// runs the instruction itself, and clears some bits of the answer. New threads inherit the setting,
// and a new program does not. The libraries ask only as they start, so no timed call is slowed.

#if defined(__x86_64__)

#include <asm/prctl.h>
#include <cpuid.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace {

struct Answer {
  unsigned eax = 0;
  unsigned ebx = 0;
  unsigned ecx = 0;
  unsigned edx = 0;
};

constexpr std::array<unsigned char, 2> cpuid_opcode = {0x0f, 0xa2};
constexpr unsigned extended_features = 7;

// The bits of the first subleaf that stand for AVX-512 and AMX.
constexpr Answer hidden = {
    .ebx = bit_AVX512F | bit_AVX512DQ | bit_AVX512IFMA | bit_AVX512CD | bit_AVX512BW | bit_AVX512VL,
    .ecx = bit_AVX512VBMI | bit_AVX512VBMI2 | bit_GFNI | bit_AVX512VNNI | bit_AVX512BITALG |
           bit_AVX512VPOPCNTDQ,
    .edx = (1U << 8) | (0xfU << 22)};  // VP2INTERSECT; FP16, and the three of AMX.

bool allow_cpuid(bool allowed) {
  return syscall(SYS_arch_prctl, ARCH_SET_CPUID, allowed ? 1 : 0) == 0;
}

Answer answer_without_features(unsigned leaf, unsigned subleaf) {
  Answer answer;
  allow_cpuid(true);
  __cpuid_count(leaf, subleaf, answer.eax, answer.ebx, answer.ecx, answer.edx);
  allow_cpuid(false);
  if (leaf != extended_features) return answer;
  // The later subleaves have AVX-VNNI, bf16, AVX10 and what is newer still.
  if (subleaf > 0) return {};
  return {0, answer.ebx & ~hidden.ebx, answer.ecx & ~hidden.ecx, answer.edx & ~hidden.edx};
}

void on_fault(int number, siginfo_t* info, void* context) {
  auto& registers = static_cast<ucontext_t*>(context)->uc_mcontext.gregs;
  const auto* code = reinterpret_cast<const void*>(registers[REG_RIP]);
  if (info->si_code != SI_KERNEL ||
      std::memcmp(code, cpuid_opcode.data(), cpuid_opcode.size()) != 0) {
    std::signal(number, SIG_DFL);  // A real fault: it happens again, and ends the process.
    return;
  }
  const Answer answer = answer_without_features(static_cast<unsigned>(registers[REG_RAX]),
                                                static_cast<unsigned>(registers[REG_RCX]));
  registers[REG_RAX] = answer.eax;
  registers[REG_RBX] = answer.ebx;
  registers[REG_RCX] = answer.ecx;
  registers[REG_RDX] = answer.edx;
  registers[REG_RIP] += cpuid_opcode.size();
}

// A compiler that this process starts has a handler of its own, and would take CPUID for a crash.
// So LD_PRELOAD keeps only what follows this library.
void leave_children_alone() {
  const char* own_name = "hide_features.so";
  const char* preloaded = std::getenv("LD_PRELOAD");
  const char* found = preloaded == nullptr ? nullptr : std::strstr(preloaded, own_name);
  if (found != nullptr) setenv("LD_PRELOAD", found + std::strlen(own_name), 1);
}

[[gnu::constructor]] void hide_features() {
  leave_children_alone();
  struct sigaction action = {};
  action.sa_sigaction = on_fault;
  action.sa_flags = SA_SIGINFO;
  if (sigaction(SIGSEGV, &action, nullptr) != 0 || !allow_cpuid(false)) {
    std::perror("holding the peers to AVX2 needs cpuid_fault among the flags of /proc/cpuinfo");
    std::_Exit(1);
  }
}

}  // namespace

#endif
