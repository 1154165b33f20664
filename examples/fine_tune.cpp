// Fine-tunes an ONNX classifier, and writes it back as ONNX:
//
//     fine_tune MODEL.onnx DATA.npz OUT.onnx [EPOCHS]
//
// DATA.npz has an array for each of the model's inputs, and one named "labels".

#include <plait/plait.hpp>

#include <iostream>
#include <string>

int main(int argc, char** argv) try {
  if (argc != 4 && argc != 5) {
    std::cerr << "usage: fine_tune MODEL.onnx DATA.npz OUT.onnx [EPOCHS]\n";
    return 2;
  }
  const int epochs = argc == 5 ? std::stoi(argv[4]) : 3;

  const plait::Model model = plait::load(argv[1]);
  plait::Trainer trainer(
      model, plait::load_npz(argv[2]),
      {.optimizer = plait::TrainOptions::Optimizer::adamw, .learning_rate = 3e-4, .batch = 32});
  std::cout << "Training " << trainer.weights().size() << " weights\n";

  for (int epoch = 1; epoch <= epochs; ++epoch) {
    double sum = 0;
    for (std::int64_t i = 0; i < trainer.steps_per_epoch(); ++i) sum += trainer.step();
    const double mean = sum / static_cast<double>(trainer.steps_per_epoch());
    std::cout << "Epoch " << epoch << ": mean loss " << mean << '\n';
  }
  trainer.save_model(argv[3]);
} catch (const std::exception& error) {
  std::cerr << "fine_tune: " << error.what() << '\n';
  return 1;
}
