// A service that picks its batch size at start-up: the most throughput at which 95% of batches take
// under 50 ms. Each kind of machine searches once; later starts confirm that answer in one trial.

#include <chrono>
#include <exception>
#include <iostream>
#include <thread>

#include <batchfit/batchfit.hpp>

namespace {

// Stands in for a model on an accelerator: a cost for each call, and one for each request.
void infer(batchfit::BatchSize requests) {
  using namespace std::chrono_literals;
  std::this_thread::sleep_for(2ms + requests * 1ms);
}

}  // namespace

int main() {
  try {
    const batchfit::Result tuned = batchfit::tune(
        infer, {.multiple_of = 16, .max_latency = 0.05, .cache_key = "example service, model 1"});
    std::cout << "Serving batches of " << tuned.batch_size << ".\n" << tuned.reason << '\n';
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
