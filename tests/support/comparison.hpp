#pragma once

// Compiled code against the interpreter.

#include <string>
#include <vector>

#include "driver/run/compiled_function.hpp"
#include "support/trial.hpp"

namespace plait::test {

struct Variant {
  std::string name;
  driver::Options options;
  /// Beside 1 and 2.
  int most_threads = 3;
};

/// The schedule for `target`, as code for this CPU.
Variant scheduled_for(std::string name, Target target);
Variant for_host();
Variant unfused();
/// The families of CPU that the host's schedule does not stand for.
std::vector<Variant> for_other_targets();

/// One for each row of the table of integer dot products, with `fast` on. Each of x86's gets its
/// own instructions, as far as this CPU has them.
std::vector<Variant> for_every_dot_product();

class GuardedProgram;

/// A trial with the interpreter's results, to hold each way of compiling it against.
class Comparison {
 public:
  explicit Comparison(Trial trial);

  /// Also expects the same bits on 1, 2 and `most_threads` threads. The arguments, the weights, the
  /// results and the workspace all lie against guard pages, at each end in turn. On a GPU it just
  /// runs three times.
  void expect_agreement(const Variant& variant) const;

 private:
  struct Run {
    sym::Values sizes;
    std::vector<Array> arguments;
    std::vector<Array> expected;
  };

  [[nodiscard]] std::string faults_in(const GuardedProgram& after, const GuardedProgram& before,
                                      const Run& run, int most_threads) const;

  Trial trial_;
  std::vector<Run> runs_;
};

}  // namespace plait::test
