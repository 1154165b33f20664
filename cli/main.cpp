// The command's flags and exit status. CLI11 is slow to compile, so no other file sees it.

#include <CLI/CLI.hpp>

#include <charconv>
#include <csignal>
#include <cstdio>

#include "commands.hpp"
#include "text.hpp"

namespace plait::cli {
namespace {

enum ExitStatus : std::uint8_t { done = 0, failed = 1, wrong_usage = 2 };

/// The number that all of `text` spells, if it is not negative.
template <class Number>
std::optional<Number> parse_non_negative(std::string_view text) {
  Number value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  const bool valid = error == std::errc() && end == text.data() + text.size() && value >= 0;
  return valid ? std::optional(value) : std::nullopt;
}

/// Accepts the values for which `is_valid` holds. Others are told that `what` was expected.
template <class Predicate>
CLI::Validator expecting(const std::string& what, Predicate is_valid) {
  const auto complain = [=](const std::string& text) {
    return is_valid(text) ? "" : "expected " + what + ", not \"" + text + "\"";
  };
  return CLI::Validator(complain, "");
}

CLI::Validator file_name() {
  return expecting("a file's name", [](const std::string& text) { return !text.empty(); });
}

template <class Value, class Target>
void add_choice(CLI::App& command, const std::string& flag, Target& target,
                const std::vector<std::pair<std::string, Value>>& choices,
                const std::string& help) {
  const auto choose = [&target, choices](const std::string& chosen) {
    for (const auto& [name, value] : choices) {
      if (name == chosen) target = value;
    }
  };
  command.add_option_function<std::string>(flag, choose, help)->check(CLI::IsMember(choices));
}

void add_model(CLI::App& command, std::filesystem::path& model) {
  command.add_option("MODEL", model, "An ONNX file")->required();
}

void add_compile_options(CLI::App& command, CompileOptions& options) {
  command.add_option("--threads", options.threads, "Threads to use; by default, one for each core")
      ->type_name("N")
      ->check(expecting("a whole number", parse_non_negative<int>));
  add_choice<Device>(command, "--device", options.device,
                     {{"cpu", Device::cpu}, {"reference", Device::reference}},
                     "cpu, the default, or the slow reference interpreter");
  command.add_flag("--precise", options.precise, "Use no algorithm that trades accuracy for speed");
}

CLI::App* add_run(CLI::App& app, RunArguments& arguments) {
  CLI::App* command = app.add_subcommand("run", "Run a model once");
  add_model(*command, arguments.model);
  const auto is_input = [](const std::string& text) {
    return text.ends_with(".npz") || text.find('=') != std::string::npos;
  };
  command->add_option("-i,--input", arguments.inputs, "One input, or an archive of them by name")
      ->type_name("NAME=FILE.npy|FILE.npz")
      ->check(expecting("NAME=FILE.npy or FILE.npz", is_input));
  command->add_option("-o,--output", arguments.output, "Store the outputs, and print no summary")
      ->type_name("OUT.npz")
      ->check(file_name());
  return command;
}

CLI::App* add_check(CLI::App& app, CheckArguments& arguments) {
  CLI::App* command = app.add_subcommand("check", "Run folders in ONNX's test layout");
  command->add_option("DIR", arguments.folders, "Has model.onnx and test_data_set_N/")->required();
  const CLI::Validator tolerance = expecting("a number, 0 or more", parse_non_negative<double>);
  command->add_option("--rtol", arguments.tolerance.relative, "Relative tolerance for floats")
      ->capture_default_str()
      ->check(tolerance);
  command->add_option("--atol", arguments.tolerance.absolute, "Absolute tolerance for floats")
      ->capture_default_str()
      ->check(tolerance);
  return command;
}

std::map<std::string, std::int64_t> parse_dims(const std::vector<std::string>& assignments) {
  std::map<std::string, std::int64_t> dims;
  for (const std::string& text : assignments) {
    const std::size_t equals = text.rfind('=');
    const auto size = parse_non_negative<std::int64_t>(text.substr(equals + 1));
    if (equals == std::string::npos || !size) {
      throw CLI::ValidationError("--dim", "expected NAME=N, not \"" + text + "\"");
    }
    const std::string name = text.substr(0, equals);
    if (!dims.emplace(name, *size).second) {
      throw CLI::ValidationError("--dim", "\"" + name + "\" is given twice");
    }
  }
  return dims;
}

CLI::App* add_bench(CLI::App& app, BenchArguments& arguments) {
  CLI::App* command = app.add_subcommand("bench", "Time a model on made-up inputs");
  add_model(*command, arguments.model);
  using Texts = std::vector<std::string>;
  const auto set_dims = [&arguments](const Texts& texts) { arguments.dims = parse_dims(texts); };
  command->add_option_function<Texts>("--dim", set_dims, "The size of a symbol; by default, 1")
      ->type_name("NAME=N");
  command->add_flag("--json", arguments.json, "Print JSON");
  command->add_option("--profile", arguments.trace, "Time each kernel, and write a trace")
      ->type_name("FILE")
      ->check(file_name());
  return command;
}

CLI::App* add_show(CLI::App& app, ShowArguments& arguments) {
  CLI::App* command = app.add_subcommand("show", "Describe a model, or a stage of its compilation");
  add_model(*command, arguments.model);
  add_choice<Stage>(*command, "--stage", arguments.stage,
                    {{"graph", Stage::graph},
                     {"optimized", Stage::optimized},
                     {"loops", Stage::loops},
                     {"asm", Stage::assembly}},
                    "Print the model as it stands at this stage");
  command->add_option("--format")->description("The output's form")->check(CLI::IsMember({"text"}));
  return command;
}

ExitStatus dispatch(int argc, const char* const* argv) {
  CLI::App app("Plait compiles ONNX models to native code, and runs them.", "plait");
  app.set_version_flag("--version", "plait " PLAIT_VERSION);
  app.require_subcommand(0, 1);

  RunArguments run;
  CheckArguments check;
  BenchArguments bench;
  ShowArguments show;
  CompileOptions options;
  for (CLI::App* command :
       {add_run(app, run), add_check(app, check), add_bench(app, bench), add_show(app, show)}) {
    add_compile_options(*command, options);
  }

  try {
    app.parse(argc, argv);
    if (app.get_subcommands().empty()) throw CLI::RequiredError("A command");
  } catch (const CLI::Success& help_or_version) {
    app.exit(help_or_version);
    return done;
  } catch (const CLI::ParseError& error) {
    const auto chosen = app.get_subcommands();
    const std::string command = chosen.empty() ? "" : chosen.front()->get_name() + " ";
    print_message(std::string(error.what()) + " (see plait " + command + "--help)");
    return wrong_usage;
  }

  if (app.got_subcommand("check")) return check_command(check, options) ? done : failed;
  if (app.got_subcommand("run")) run_command(run, options);
  if (app.got_subcommand("bench")) bench_command(bench, options);
  if (app.got_subcommand("show")) show_command(show, options);
  return done;
}

}  // namespace
}  // namespace plait::cli

int main(int argc, char** argv) {
  using namespace plait::cli;
  // Going over a limit on file size is then an ordinary failed write, which cleans up after itself.
  std::signal(SIGXFSZ, SIG_IGN);
  try {
    const ExitStatus status = dispatch(argc, argv);
    if (std::fflush(stdout) == 0 && std::ferror(stdout) == 0) return status;
    print_message("cannot write to standard output");
  } catch (const std::bad_alloc&) {
    print_message("out of memory");
  } catch (const std::exception& error) {
    print_message(error.what());
  }
  return failed;
}
