// Finds how many signals a CUDA kernel should smooth at once.

#include <cstddef>
#include <exception>
#include <iostream>
#include <memory>
#include <stdexcept>

#include <cuda_runtime.h>
#include <batchfit/batchfit.hpp>

namespace {

constexpr std::size_t signal_length = std::size_t{1} << 20;

// CUDA's own words tell batchfit whether a smaller batch can help.
void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // Or the next size would be blamed for this error.
  throw std::runtime_error(cudaGetErrorString(status));
}

using Buffer = std::unique_ptr<float, decltype(&cudaFree)>;

Buffer zeros(std::size_t count) {
  float* memory = nullptr;
  check(cudaMalloc(&memory, count * sizeof(float)));
  Buffer buffer(memory, cudaFree);
  check(cudaMemset(memory, 0, count * sizeof(float)));
  return buffer;
}

__global__ void smooth(const float* input, float* output, std::size_t count) {
  const std::size_t at = std::size_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (at >= count) return;
  output[at] = at % signal_length == 0 ? input[at] : (input[at - 1] + input[at]) / 2;
}

void step(batchfit::BatchSize batch_size) {
  const std::size_t count = static_cast<std::size_t>(batch_size) * signal_length;
  const Buffer input = zeros(count);
  const Buffer output = zeros(count);
  constexpr unsigned threads = 256;
  smooth<<<static_cast<unsigned>(count / threads), threads>>>(input.get(), output.get(), count);
  check(cudaGetLastError());
  // A launch returns at once. Without this wait, only the launch would be timed.
  check(cudaDeviceSynchronize());
}

}  // namespace

int main() {
  try {
    const batchfit::Result result = batchfit::tune(step, {.high = 256});
    std::cout << "fastest: " << result.batch_size << "\nwhy: " << result.reason << '\n';
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
