// libFuzzer's entry points. It leaves alone an argument with two dashes, so --NAME picks a target.
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <span>
#include <string>

#include "targets.hpp"

namespace {

const batchfit::fuzz::Target* chosen_target = nullptr;

}  // namespace

extern "C" int LLVMFuzzerInitialize(const int* count, char*** arguments) {
  std::string choices;
  for (const auto& target : batchfit::fuzz::targets) {
    const std::string flag = "--" + std::string(target.name);
    for (const char* argument : std::span(*arguments, static_cast<std::size_t>(*count))) {
      if (argument == flag) chosen_target = &target;
    }
    choices.append(" ").append(flag);
  }
  if (chosen_target != nullptr) return 0;
  std::fputs(("Name a target:" + choices + "\n").c_str(), stderr);
  std::exit(2);
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  chosen_target->run({reinterpret_cast<const char*>(data), size});
  return 0;
}
