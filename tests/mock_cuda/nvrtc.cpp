#include <algorithm>
#include <cstdlib>
#include <memory>
#include <sstream>

#include "mock.hpp"
#include "support/temporary_folder.hpp"

namespace mock_cuda {
namespace {

/// What CUDA C++ has without any header.
constexpr const char* built_ins = R"(
#include <math.h>
#define __global__
#define __device__
#define __launch_bounds__(items)
#define __shared__ static
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __float_as_uint(x) __builtin_bit_cast(unsigned, (float)(x))
#define __uint_as_float(x) __builtin_bit_cast(float, (unsigned)(x))
#define __double_as_longlong(x) __builtin_bit_cast(long long, (double)(x))
#define __longlong_as_double(x) __builtin_bit_cast(double, x)
static struct { unsigned x; } blockIdx, threadIdx;
static void (*barrier)();
static void __syncthreads() { const unsigned item = threadIdx.x; barrier(); threadIdx.x = item; }
static int atomicCAS(int* place, int old, int value) { return *place == old ? (*place = value, old) : *place; }
template <auto kernel, class... Parameters>
static void enter(const long* words, unsigned group, unsigned item, void (*wait)()) {
  blockIdx.x = group, threadIdx.x = item, barrier = wait;
  struct Call { Call(Parameters... arguments) { kernel(arguments...); } };
  Call{__builtin_bit_cast(Parameters, *words++)...};
}
struct Function { void (*entry)(const long*, unsigned, unsigned, void (*)()); unsigned parameters, items; };
template <auto kernel, class... Parameters>
constexpr Function describe(void (*)(Parameters...), unsigned items) {
  return {enter<kernel, Parameters...>, sizeof...(Parameters), items};
}
)";

struct Program {
  std::string source;
  std::string log;
  std::string image;
};

std::string descriptions_of_kernels(const std::string& source) {
  std::istringstream lines(source);
  std::string text;
  for (std::string line; std::getline(lines, line);) {
    if (!line.starts_with("KERNEL(")) continue;
    const std::size_t start = line.find(' ') + 1;
    const std::string name = line.substr(start, line.find('(', start) - start);
    text += "Function mock_" + name + " = describe<" + name + ">(" + name + ", " +
            line.substr(6, start - 6) + ");\n";
  }
  return text;
}

Status copy_out(const std::string& text, char* to) { return std::ranges::copy(text, to), ok; }

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)

MOCK_API Status nvrtcVersion(int* major, int* minor) { return *major = 13, *minor = 0, ok; }
MOCK_API Status nvrtcGetNumSupportedArchs(int* count) { return *count = 1, ok; }
MOCK_API Status nvrtcGetSupportedArchs(int* architectures) { return *architectures = 90, ok; }

MOCK_API Status nvrtcCreateProgram(Program** program, const char* source, const char*, int, void*,
                                   void*) {
  return *program = std::make_unique<Program>(Program{source}).release(), ok;
}

/// A misaligned vector, or an index beyond an array in local memory, traps.
MOCK_API Status nvrtcCompileProgram(Program* program, int, const char* const*) {
  const plait::TemporaryFolder folder;
  folder.write("kernels.cpp",
               built_ins + program->source + descriptions_of_kernels(program->source));
  const std::string command =
      "cd '" + (folder / ".").string() +
      "' && " MOCK_CUDA_COMPILER
      " -std=c++20 -Og -ffp-contract=off -fno-strict-aliasing -fsanitize=alignment,bounds"
      " -fsanitize-undefined-trap-on-error -Wl,-Bsymbolic -shared -fPIC kernels.cpp -o kernels.so "
      "2> log";
  const int status = std::system(command.c_str());
  program->log = folder.read("log");
  const std::string library = folder.read("kernels.so");
  const std::size_t bytes = library.size();
  program->image = std::string(reinterpret_cast<const char*>(&bytes), sizeof(bytes)) + library;
  return status == 0 ? ok : invalid_value;
}

MOCK_API Status nvrtcGetProgramLogSize(Program* program, std::size_t* size) {
  return *size = program->log.size(), ok;
}
MOCK_API Status nvrtcGetProgramLog(Program* program, char* log) {
  return copy_out(program->log, log);
}
MOCK_API Status nvrtcGetCUBINSize(Program* program, std::size_t* size) {
  return *size = program->image.size(), ok;
}
MOCK_API Status nvrtcGetCUBIN(Program* program, char* image) {
  return copy_out(program->image, image);
}
MOCK_API Status nvrtcGetPTXSize(Program*, std::size_t*) { return invalid_value; }
MOCK_API Status nvrtcGetPTX(Program*, char*) { return invalid_value; }
MOCK_API Status nvrtcDestroyProgram(Program** program) {
  return std::default_delete<Program>()(*program), ok;
}

// NOLINTEND(readability-identifier-naming)

}  // namespace mock_cuda
