// Times Plait's AdamW step: a worker for training.py, which describes what it reads and prints.
// By itself: `echo | train_step gpt 2`.

#include <algorithm>
#include <chrono>
#include <cmath>
#include <iostream>
#include <map>
#include <string>
#include <thread>

#include "trained_networks.hpp"

namespace {

using namespace networks;
using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

// As in timing.py and train_step.py.
constexpr Seconds pause_time(0.15);
constexpr Seconds turn_time(0.2);
constexpr std::size_t fewest_calls_in_turn = 2;
constexpr std::size_t batch_count = 64;

double time_call(const auto& call) {
  const auto start = Clock::now();
  call();
  return Seconds(Clock::now() - start).count();
}

double median_of_turn(const auto& call) {
  std::this_thread::sleep_for(pause_time);
  call();
  std::vector<double> samples;
  const auto end = Clock::now() + turn_time;
  while (samples.size() < fewest_calls_in_turn || Clock::now() < end) {
    samples.push_back(time_call(call));
  }
  std::ranges::sort(samples);
  return (samples[(samples.size() - 1) / 2] + samples[samples.size() / 2]) / 2;
}

std::int64_t count_elements(const std::vector<Tensor>& tensors) {
  std::int64_t count = 0;
  for (const Tensor& tensor : tensors) count += tensor.to_array().size();
  return count;
}

template <class Network>
void serve() {
  const Network network;
  evaluate(flatten(network));
  std::vector<Examples> batches(batch_count);
  for (Examples& examples : batches) {
    examples = Network::examples();
    evaluate(flatten(examples));
  }

  const nn::AdamW optimizer;
  const auto loss_of = [](const Network& net, const Examples& examples) {
    return mean(sparse_cross_entropy(net(examples.first), examples.second, category));
  };
  const auto train = jit([&](const nn::TrainState<Network>& state, const Examples& examples) {
    const auto [loss, gradients] = value_and_grad(loss_of)(state.parameters, examples);
    return std::pair(update(optimizer, state, gradients), loss);
  });
  auto state = make_train_state(optimizer, network);
  std::size_t steps = 0;
  const auto step = [&] {
    Tensor loss;
    std::tie(state, loss) = train(std::move(state), batches[steps++ % batch_count]);
    if (!std::isfinite(loss.item<float>())) throw Error("the loss is not finite");
  };

  std::cout << time_call(step) << ' ' << count_elements(flatten(network)) << '\n' << std::flush;
  for (std::string request; std::getline(std::cin, request);) {
    std::cout << median_of_turn(step) << '\n' << std::flush;
  }
}

}  // namespace

int main(int argc, char** argv) {
  const std::map<std::string, void (*)()> workers = {
      {"mlp", serve<Mlp>}, {"cnn", serve<Cnn>}, {"gpt", serve<Gpt>}};
  if (argc != 3 || !workers.contains(argv[1])) {
    std::cerr << "usage: train_step mlp|cnn|gpt THREADS\n";
    return 2;
  }
  set_tensor_options({.threads = std::stoi(argv[2])});
  workers.at(argv[1])();
}
