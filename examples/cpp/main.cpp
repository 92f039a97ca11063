// Sizes the batch of a small dense layer whose activations must fit a fixed arena.

#include <cstddef>
#include <exception>
#include <iostream>
#include <new>
#include <numeric>
#include <vector>

#include <batchfit/batchfit.hpp>

namespace {

class DenseLayer {
 public:
  void forward(std::size_t rows) {
    if (rows > max_rows) throw std::bad_alloc();
    for (std::size_t unit = 0; unit < width; ++unit) {
      const float* weights = &weights_[unit * width];
      for (std::size_t row = 0; row < rows; ++row) {
        outputs_[row * width + unit] =
            std::inner_product(weights, weights + width, &inputs_[row * width], 0.0F);
      }
    }
  }

 private:
  static constexpr std::size_t width = 64;
  static constexpr std::size_t max_rows = 200;

  std::vector<float> weights_ = std::vector<float>(width * width, 0.5F);
  std::vector<float> inputs_ = std::vector<float>(max_rows * width, 1.0F);
  std::vector<float> outputs_ = std::vector<float>(max_rows * width);
};

}  // namespace

int main() {
  try {
    DenseLayer layer;
    const auto step = [&](batchfit::BatchSize batch_size) {
      layer.forward(static_cast<std::size_t>(batch_size));
    };

    const batchfit::Result safe = batchfit::find_max(step);
    std::cout << "largest: " << safe.max_batch_size << "\nsafe: " << safe.batch_size << '\n';

    const batchfit::Result tuned = batchfit::tune(step, {.multiple_of = 8});
    std::cout << "tuned: " << tuned.batch_size << "\nreason: " << tuned.reason << '\n';
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
