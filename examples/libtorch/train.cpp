// Finds the largest and the fastest batch of a LibTorch training step, then trains with it.

#include <exception>
#include <iostream>

#include <torch/nn/modules/linear.h>
#include <torch/optim/adamw.h>
#include <batchfit/batchfit.hpp>

namespace {

class Training {
 public:
  double step(batchfit::BatchSize batch_size) {
    const torch::Tensor inputs = torch::randn({batch_size, 64, 16});
    optimizer_.zero_grad();
    const torch::Tensor loss = torch::mse_loss(decoder_(torch::gelu(encoder_(inputs))), inputs);
    loss.backward();
    optimizer_.step();
    // On a GPU, reading the loss also waits for the step to end.
    return loss.item<double>();
  }

 private:
  torch::nn::Linear encoder_{16, 1024};
  torch::nn::Linear decoder_{1024, 16};
  torch::optim::AdamW optimizer_{
      {encoder_->weight, encoder_->bias, decoder_->weight, decoder_->bias}};
};

batchfit::BatchSize choose_batch_size() {
  // The trials train, so they get a model of their own.
  Training scratch;
  const auto step = [&](batchfit::BatchSize size) { scratch.step(size); };
  const batchfit::Result safe = batchfit::find_max(step, {.memory_limit = "768MiB"});
  const batchfit::Result fast = batchfit::tune(step, {.high = safe.batch_size});
  std::cout << "safe: " << safe.batch_size << "\nwhy: " << safe.reason << '\n';
  std::cout << "fastest: " << fast.batch_size << '\n';
  return fast.batch_size;
}

}  // namespace

int main() {
  try {
    const batchfit::BatchSize batch_size = choose_batch_size();
    Training training;
    std::cout << "first loss: " << training.step(batch_size) << '\n';
    for (int index = 0; index < 20; ++index) training.step(batch_size);
    std::cout << "last loss: " << training.step(batch_size) << '\n';
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
