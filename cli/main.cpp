// The command's flags and exit status. CLI11 is slow to compile, so no other file sees it.

#include <CLI/CLI.hpp>
#include <plait/rewrite.hpp>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cstdio>

#include "commands.hpp"
#include "files.hpp"
#include "platform/paths.hpp"
#include "platform/process.hpp"
#include "text.hpp"

namespace plait::cli {
namespace {

enum ExitStatus : std::uint8_t { done = 0, failed = 1, wrong_usage = 2 };

/// As shells report it.
ExitStatus interrupted_by(int signal) { return static_cast<ExitStatus>(128 + signal); }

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
  command.add_option("MODEL", model, "An ONNX or .plait file")->required();
}

std::optional<std::pair<Device, int>> parse_device(const std::string& text) {
  const std::size_t colon = text.find(':');
  const std::optional<int> index =
      colon == std::string::npos ? 0 : parse_non_negative<int>(text.substr(colon + 1));
  for (const Device device : {Device::cpu, Device::reference, Device::opencl, Device::cuda}) {
    if (index && text.substr(0, colon) == to_string(device)) return std::pair(device, *index);
  }
  return std::nullopt;
}

using Texts = std::vector<std::string>;

void add_sizes(const std::string& flag, std::map<std::string, std::int64_t>& sizes,
               const Texts& assignments) {
  for (const std::string& text : assignments) {
    const std::size_t equals = text.rfind('=');
    const auto size = parse_non_negative<std::int64_t>(text.substr(equals + 1));
    if (equals == std::string::npos || !size) {
      throw CLI::ValidationError(flag, "expected NAME=N, not \"" + text + "\"");
    }
    const std::string name = text.substr(0, equals);
    if (!sizes.emplace(name, *size).second) {
      throw CLI::ValidationError(flag, "\"" + name + "\" is given twice");
    }
  }
}

void add_compile_options(CLI::App& command, CompileOptions& options) {
  command.add_option("--threads", options.threads, "Threads to use; by default, one for each core")
      ->type_name("N")
      ->check(expecting("a whole number", parse_non_negative<int>));
  const auto choose = [&options](const std::string& text) {
    std::tie(options.device, options.device_index) = parse_device(text).value();
  };
  const auto is_device = [](const std::string& text) { return parse_device(text).has_value(); };
  command
      .add_option_function<std::string>(
          "--device", choose, "cpu, the default; reference, the slow interpreter; opencl or cuda")
      ->type_name("NAME[:N]")
      ->check(expecting("cpu, reference, opencl[:N] or cuda[:N]", is_device));
  const auto expect = [&options](const Texts& texts) {
    add_sizes("--expect", options.expected_sizes, texts);
  };
  command
      .add_option_function<Texts>("--expect", expect,
                                  "The usual size of a symbol, to choose schedules for")
      ->allow_extra_args(false)
      ->type_name("NAME=N");
  command.add_flag("--tf32", options.tf32, "Let cuBLAS multiply in TF32");
  CLI::Option* precise = command.add_flag("--precise", options.precise,
                                          "Use no algorithm that trades accuracy for speed");
  command.add_flag("--fast", options.fast, "Multiply in 16-bit integers, or on CUDA in TF32")
      ->excludes(precise);
  command.add_flag_callback(
      "--no-cache", [&options] { options.cache = false; },
      "Read nothing from the disk cache, and write nothing to it");
}

/// The flag takes one value each time, so that it cannot swallow MODEL. The plain words after MODEL
/// are more of its values.
void add_list(CLI::App& command, const std::string& flag, const std::string& type,
              const std::string& help, const CLI::Validator& validator,
              const std::function<void(const Texts&)>& append) {
  CLI::Option* option = command.add_option_function<Texts>(flag, append, help);
  option->allow_extra_args(false)->type_name(type)->check(validator);
  command.add_option_function<Texts>("MORE", append, "More values of " + option->get_name())
      ->type_name(type)
      ->check(validator)
      ->needs(option);
}

CLI::Validator input_file() {
  return expecting("NAME=FILE.npy or FILE.npz", [](const std::string& text) {
    return platform::has_extension(text, ".npz") || text.find('=') != std::string::npos;
  });
}

CLI::App* add_run(CLI::App& app, RunArguments& arguments) {
  CLI::App* command = app.add_subcommand("run", "Run a model once");
  add_model(*command, arguments.model);
  const auto append = [&inputs = arguments.inputs](const Texts& texts) {
    inputs.insert(inputs.end(), texts.begin(), texts.end());
  };
  add_list(*command, "-i,--input", "NAME=FILE.npy|FILE.npz",
           "One input, or an archive of them by name", input_file(), append);
  command->add_option("-o,--output", arguments.output, "Store the outputs, and print no summary")
      ->type_name("OUT.npz|OUT.npy")
      ->check(file_name());
  return command;
}

CLI::App* add_check(CLI::App& app, CheckArguments& arguments) {
  CLI::App* command = app.add_subcommand("check", "Compare a model's outputs with expected ones");
  command
      ->add_option("DIR", arguments.folders,
                   "Has model.onnx or model.plait, and folders test_data_set_N/ with inputs.npz "
                   "and outputs.npz, or input_K.pb and output_K.pb")
      ->required();
  const CLI::Validator tolerance = expecting("a number, 0 or more", parse_non_negative<double>);
  command->add_option("--rtol", arguments.tolerance.relative, "Relative tolerance for floats")
      ->capture_default_str()
      ->check(tolerance);
  command->add_option("--atol", arguments.tolerance.absolute, "Absolute tolerance for floats")
      ->capture_default_str()
      ->check(tolerance);
  return command;
}

CLI::App* add_bench(CLI::App& app, BenchArguments& arguments) {
  CLI::App* command = app.add_subcommand("bench", "Time a model on made-up inputs");
  add_model(*command, arguments.model);
  add_list(*command, "--dim", "NAME=N", "The one size at which to time a symbol; by default, 1",
           CLI::Validator(),
           [&arguments](const Texts& texts) { add_sizes("--dim", arguments.dims, texts); });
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
                     {"asm", Stage::assembly},
                     {"remarks", Stage::remarks}},
                    "Print the model as it stands at this stage");
  add_choice<Format>(*command, "--format", arguments.format,
                     {{"text", Format::text}, {"json", Format::json}, {"dot", Format::dot}},
                     "text, the default; or a graph as JSON, or as a drawing for Graphviz");
  command->add_flag("--weights", arguments.lists_weights, "Also list the trainable weights")
      ->excludes("--stage", "--format");
  command->callback([&arguments] {
    if (arguments.format != Format::text && arguments.stage > Stage::optimized) {
      throw CLI::ValidationError("--format", "json and dot are for the stages graph and optimized");
    }
  });
  return command;
}

/// Parsed here, as CLI11 would read "010" as octal and let "nan" pass.
template <class Number, class Target>
CLI::Option* add_number(CLI::App& command, const std::string& flag, Target& target, Number lowest,
                        const std::string& help) {
  const auto is_valid = [lowest](const std::string& text) {
    const std::optional<Number> value = parse_non_negative<Number>(text);
    return value && *value >= lowest && *value <= std::numeric_limits<Number>::max();
  };
  const auto store = [&target](const std::string& text) {
    const Number value = parse_non_negative<Number>(text).value();
    target = value;
  };
  const std::string kind = std::is_integral_v<Number> ? "a whole number, " : "a number, ";
  return command.add_option_function<std::string>(flag, store, help)
      ->type_name(std::is_integral_v<Number> ? "N" : "X")
      ->check(expecting(kind + std::to_string(static_cast<int>(lowest)) + " or more", is_valid));
}

CLI::Option* add_file(CLI::App& command, const std::string& flag, std::filesystem::path& path,
                      const std::string& type, const std::string& help) {
  return command.add_option(flag, path, help)->type_name(type)->check(file_name());
}

void add_rewrite_options(CLI::App& command, CompileOptions& options) {
  const auto is_rule = [](const std::string& name) {
    return std::ranges::count(graph::rule_names(), name) > 0;
  };
  command.add_option("--disable-rule", options.disabled_rules, "Leave out a rule of the optimizer")
      ->allow_extra_args(false)
      ->type_name("NAME")
      ->check(expecting("a name that `plait rewrites` lists", is_rule));
  add_number<std::int64_t>(command, "--max-rewrites", options.max_rewrites, 0,
                           "Stop the optimizer after this many rewrites");
}

CLI::App* add_rewrites(CLI::App& app, std::filesystem::path& model) {
  CLI::App* command = app.add_subcommand("rewrites", "List the optimizer's rules, or its rewrites");
  command->add_option("MODEL", model, "The model whose rewrites to list")->check(file_name());
  return command;
}

CLI::App* add_convert(CLI::App& app, ConvertArguments& arguments) {
  CLI::App* command = app.add_subcommand("convert", "Save a model as a .plait or an ONNX file");
  add_model(*command, arguments.model);
  add_file(*command, "-o,--output", arguments.output, "OUT.plait|OUT.onnx", "The file to write")
      ->required();
  add_list(*command, "--dim", "NAME=N", "Fix the size of a symbol", CLI::Validator(),
           [&arguments](const Texts& texts) { add_sizes("--dim", arguments.dims, texts); });
  add_choice<WeightType>(*command, "--weights", arguments.weights,
                         {{"f16", WeightType::f16},
                          {"bf16", WeightType::bf16},
                          {"int8", WeightType::i8},
                          {"int4", WeightType::i4}},
                         "Store the large weights narrower, and report the error");
  add_choice<bool>(*command, "--activations", arguments.int8_activations, {{"int8", true}},
                   "Let products by int8 or int4 weights round their activations");
  command->callback([&arguments] {
    const bool has_integers =
        arguments.weights == WeightType::i8 || arguments.weights == WeightType::i4;
    if (arguments.int8_activations && !has_integers) {
      throw CLI::ValidationError("--activations int8 needs --weights int8 or --weights int4");
    }
  });
  command->add_option("-i,--input", arguments.inputs, "Report the error of the outputs on these")
      ->type_name("NAME=FILE.npy|FILE.npz")
      ->check(input_file())
      ->needs("--weights");
  return command;
}

CLI::App* add_compile(CLI::App& app, CompileArguments& arguments) {
  CLI::App* command = app.add_subcommand("compile", "Write a C header and a static library");
  add_model(*command, arguments.model);
  add_file(*command, "-o,--output", arguments.folder, "DIR", "Gets NAME.h and libNAME.a")
      ->required();
  const auto is_name = [](const std::string& text) {
    const auto fits = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
    return std::isalpha(static_cast<unsigned char>(text[0])) != 0 &&
           std::ranges::all_of(text, fits);
  };
  command->add_option("--name", arguments.name, "Starts each function's name; by default, model")
      ->type_name("NAME")
      ->check(expecting("a C identifier that starts with a letter", is_name));
  command->add_option("--target", arguments.options.target, "x86_64-linux-gnu or aarch64-linux-gnu")
      ->type_name("TRIPLE");
  command
      ->add_option("--cpu", arguments.options.cpu,
                   "One of the target's, such as cortex-a72; without --target, this one by default")
      ->type_name("NAME");
  command->add_flag("--compact", arguments.options.compact,
                    "Keep the weights at their original size");
  add_list(*command, "--dim", "NAME=N", "Fix the size of a symbol", CLI::Validator(),
           [&arguments](const Texts& texts) { add_sizes("--dim", arguments.dims, texts); });
  return command;
}

void add_train_options(CLI::App& command, TrainOptions& options) {
  using enum TrainOptions::Loss;
  using enum TrainOptions::Optimizer;
  command
      .add_option("--label", options.label,
                  "The array of labels; without it, a language model learns its next input_ids")
      ->type_name("NAME");
  add_choice<TrainOptions::Loss>(command, "--loss", options.loss,
                                 {{"cross-entropy", cross_entropy},
                                  {"binary-cross-entropy", binary_cross_entropy},
                                  {"mse", mse}},
                                 "Of the first output; by default, cross-entropy");
  command
      .add_option("--class-axis", options.class_axis,
                  "The output's axis of classes, where the shapes leave it open")
      ->type_name("N");
  add_choice<TrainOptions::Optimizer>(command, "--optimizer", options.optimizer,
                                      {{"sgd", sgd}, {"adam", adam}, {"adamw", adamw}},
                                      "By default, adam");
  add_number(command, "--lr", options.learning_rate, 0.0, "The learning rate; by default, 0.001");
  add_number(command, "--weight-decay", options.weight_decay, 0.0,
             "By default, 0.01 for adamw and otherwise 0");
  add_number<std::int64_t>(command, "--batch", options.batch, 1, "By default, 32 examples");
  add_number<std::uint64_t>(command, "--seed", options.seed, 0,
                            "For shuffling and dropout; by default, 0");
  command.add_flag_callback(
      "--no-shuffle", [&options] { options.shuffle = false; }, "Keep the examples in order");
  command
      .add_option("--only", options.only,
                  "Train only the weights whose names or nodes contain a match, such as "
                  "'fc|layer4'; show --weights lists them")
      ->type_name("REGEX");
  command
      .add_option("--freeze", options.freeze,
                  "Keep the weights whose names or nodes contain a match, such as 'embed|norm'")
      ->type_name("REGEX");
  add_file(command, "--resume", options.resume, "FILE", "Go on from a checkpoint");
}

void add_step_options(CLI::App& command, TrainOptions& options) {
  using enum TrainOptions::Schedule;
  CLI::Option* epochs =
      add_number(command, "--epochs", options.epochs, 0, "Passes over the data; by default, 1");
  add_number<std::int64_t>(command, "--steps", options.steps, 0, "Updates, through any epochs")
      ->excludes(epochs);
  add_number<std::int64_t>(command, "--warmup", options.warmup, 0,
                           "Steps over which the rate rises from 0")
      ->type_name("STEPS");
  add_choice<TrainOptions::Schedule>(
      command, "--schedule", options.schedule,
      {{"constant", constant}, {"linear", linear}, {"cosine", cosine}},
      "How the rate then falls to 0; by default, constant");
  add_number(command, "--clip", options.clip, 0.0, "Scale the gradients down to this norm")
      ->type_name("NORM");
  add_number<std::int64_t>(command, "--accumulate", options.accumulate, 1,
                           "Batches for each update; by default, 1");
  add_number<std::int64_t>(command, "--memory", options.memory, 1,
                           "The most that a step may take; it recomputes as much as it must")
      ->type_name("MIB");
}

void add_adapter_options(CLI::App& command, TrainArguments& arguments) {
  TrainOptions& options = arguments.options;
  add_number<std::int64_t>(
      command, "--classes", options.classes, 1,
      "Replace the last linear layer or convolution with a fresh one of N outputs");
  add_number<std::int64_t>(command, "--lora", options.lora, 1,
                           "Train adapters of this rank, and a new head")
      ->type_name("RANK");
  add_number(command, "--lora-alpha", options.lora_alpha, 0.0,
             "Scale the adapters by this over the rank; by default, the rank")
      ->needs("--lora");
  add_file(command, "--adapters", arguments.adapters, "FILE",
           "Also save the adapters alone, as safetensors")
      ->needs("--lora");
}

/// A list of archives takes all the plain words after its flag, and so also a MODEL that follows.
void take_model_from_lists(const CLI::App& command, TrainArguments& arguments) {
  if (command.count("MODEL") > 0) return;
  for (std::vector<std::filesystem::path>* list : {&arguments.data, &arguments.validation}) {
    if (list->size() < 2 || platform::has_extension(list->back(), ".npz")) continue;
    arguments.model = list->back();
    list->pop_back();
    return;
  }
  throw CLI::RequiredError("MODEL");
}

CLI::App* add_train(CLI::App& app, TrainArguments& arguments) {
  CLI::App* command = app.add_subcommand("train", "Fine-tune a model");
  add_model(*command, arguments.model);
  command->get_option("MODEL")->required(false);
  command->callback([command, &arguments] { take_model_from_lists(*command, arguments); });
  command->add_option("--data", arguments.data, "Archives with an array for each input, and labels")
      ->type_name("FILE.npz")
      ->check(file_name())
      ->required();
  command
      ->add_option("--validation", arguments.validation,
                   "Measure the loss and the accuracy on this after each epoch")
      ->type_name("FILE.npz")
      ->check(file_name());
  add_file(*command, "-o,--output", arguments.output, "OUT", "The model with its new weights")
      ->required();
  add_train_options(*command, arguments.options);
  add_step_options(*command, arguments.options);
  add_adapter_options(*command, arguments);
  add_file(*command, "--checkpoint", arguments.checkpoint, "FILE",
           "Save the run here once a minute, and when it ends or is interrupted");
  add_number<std::int64_t>(*command, "--checkpoint-every", arguments.checkpoint_every, 1,
                           "Steps between checkpoints")
      ->needs("--checkpoint");
  add_file(*command, "--log", arguments.log, "FILE", "Write a line of JSON for each step");
  return command;
}

ExitStatus dispatch(int argc, const char* const* argv) {
  CLI::App app("Plait compiles ONNX models to native code, and runs and trains them.", "plait");
  app.set_version_flag("--version", "plait " PLAIT_VERSION);
  app.require_subcommand(0, 1);

  RunArguments run;
  CheckArguments check;
  BenchArguments bench;
  ShowArguments show;
  std::filesystem::path rewritten;
  ConvertArguments convert;
  TrainArguments train;
  CompileArguments compile;
  CompileOptions options;
  for (CLI::App* command :
       {add_run(app, run), add_check(app, check), add_bench(app, bench), add_show(app, show),
        add_rewrites(app, rewritten), add_convert(app, convert), add_train(app, train),
        add_compile(app, compile)}) {
    add_compile_options(*command, options);
    add_rewrite_options(*command, options);
  }

  app.add_subcommand("devices", "List the devices that --device can name");
  app.get_subcommand("compile")
      ->get_option("--threads")
      ->description("The most threads that a call can use; by default, 16");

  try {
    const auto is_first = [&](const CLI::App* command) { return command->check_name(argv[1]); };
    if (argc > 1 && argv[1][0] != '-' && app.get_subcommands(is_first).empty()) {
      throw CLI::ValidationError(std::string("there is no command \"") + argv[1] + '"');
    }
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
  if (app.got_subcommand("devices")) devices_command();
  if (app.got_subcommand("run")) run_command(run, options);
  if (app.got_subcommand("bench")) bench_command(bench, options);
  if (app.got_subcommand("show")) show_command(show, options);
  if (app.got_subcommand("rewrites")) rewrites_command(rewritten, options);
  if (app.got_subcommand("convert")) convert_command(convert, options);
  if (app.got_subcommand("compile")) compile_command(compile, options);
  if (app.got_subcommand("train")) {
    if (const int signal = train_command(train, options)) return interrupted_by(signal);
  }
  return done;
}

}  // namespace
}  // namespace plait::cli

int main(int argc, char** argv) {
  using namespace plait::cli;
  // A write that merely fails cleans up after itself.
  plait::platform::survive_file_size_limit();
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
