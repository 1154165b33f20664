// Times Plait's AdamW step: a worker, as timing.py describes. Given a folder, it writes its first
// weights and its batches there, for the peers. By itself: `echo | train_step gpt 2`.

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <iostream>
#include <map>
#include <string>
#include <vector>

#include "stopwatch.hpp"
#include "trained_networks.hpp"

namespace {

using namespace networks;

// As in timing.py and training/worker.py.
constexpr double turn_seconds = 0.1;
constexpr int default_checked_steps = 10;

// Steps go round this many batches, so that their inputs arrive cold, as they do in training.
constexpr std::size_t batch_count = 64;

double seconds(const auto& call) { return milliseconds(call) / 1e3; }

double median_of_turn(const auto& call) {
  std::vector<double> samples;
  for (double spent = 0; spent < turn_seconds; spent += samples.back()) {
    samples.push_back(seconds(call));
  }
  if (samples.size() > 1) samples.erase(samples.begin());
  std::ranges::sort(samples);
  return (samples[(samples.size() - 1) / 2] + samples[samples.size() / 2]) / 2;
}

void answer(int checked_steps, const auto& step) {
  float loss = 0;
  const double first = seconds([&] { loss = step(); });
  std::cout << R"({"seconds": )" << first << R"(, "losses": [)" << loss;
  for (int done = 1; done < checked_steps; ++done) std::cout << ", " << step();
  std::cout << "]}\n" << std::flush;
  for (std::string request; std::getline(std::cin, request);) {
    std::cout << median_of_turn(step) << '\n' << std::flush;
  }
}

void save_tree(const std::filesystem::path& path, const auto& tree) {
  NamedArrays arrays;
  for (const auto& [name, tensor] : flatten_named(tree))
    arrays.emplace_back(name, tensor.to_array());
  save_npz(path, arrays);
}

template <class Network>
void serve(const std::filesystem::path& folder, int checked_steps) {
  const Network network;
  evaluate(flatten(network));
  std::vector<LabelledBatch> batches(batch_count);
  for (LabelledBatch& examples : batches) {
    examples = Network::examples();
    evaluate(flatten(examples));
  }
  if (!folder.empty()) {
    save_tree(folder / "weights.npz", network);
    save_tree(folder / "batches.npz", batches);
  }

  const nn::AdamW optimizer;
  const auto loss_of = [](const Network& net, const LabelledBatch& examples) {
    return mean(sparse_cross_entropy(net(examples.first), examples.second, category));
  };
  const auto train = jit([&](const nn::TrainState<Network>& state, const LabelledBatch& examples) {
    const auto [loss, gradients] = value_and_grad(loss_of)(state.parameters, examples);
    return std::pair(update(optimizer, state, gradients), loss);
  });
  auto state = make_train_state(optimizer, network);
  std::size_t steps = 0;
  answer(checked_steps, [&] {
    Tensor loss;
    std::tie(state, loss) = train(std::move(state), batches[steps++ % batch_count]);
    if (!std::isfinite(loss.item<float>())) throw Error("the loss is not finite");
    return loss.item<float>();
  });
}

}  // namespace

int main(int argc, char** argv) {
  const std::map<std::string, void (*)(const std::filesystem::path&, int)> workers = {
      {"mlp", serve<Mlp>}, {"cnn", serve<Cnn>}, {"gpt", serve<Gpt>}};
  const std::map<std::string, Device> devices = {
      {"cpu", Device::cpu}, {"opencl", Device::opencl}, {"cuda", Device::cuda}};
  std::vector<std::string> words(argv + 1, argv + argc);
  const bool fast = std::erase(words, "--fast") > 0;
  int checked_steps = default_checked_steps;
  if (const std::string flag = "--steps="; !words.empty() && words[0].starts_with(flag)) {
    checked_steps = std::stoi(words[0].substr(flag.size()));
    words.erase(words.begin());
  }
  const std::string device = words.size() == 4 ? words[3] : "cpu";
  if (words.size() < 2 || words.size() > 4 || !workers.contains(words[0]) ||
      !devices.contains(device)) {
    std::cerr << "usage: train_step [--fast] [--steps=N] "
                 "mlp|cnn|gpt THREADS [FOLDER [cpu|opencl|cuda]]\n";
    return 2;
  }
  set_tensor_options({.device = devices.at(device), .threads = std::stoi(words[1]), .fast = fast});
  workers.at(words[0])(words.size() > 2 ? words[2] : "", checked_steps);
}
