#pragma once

#include <string>
#include <vector>

namespace batchfit {

/// A shared library that is loaded at run time, and stays loaded: drivers start threads.
class DynamicLibrary {
 public:
  explicit DynamicLibrary(const std::string& name);

  [[nodiscard]] bool is_loaded() const { return handle_ != nullptr; }
  [[nodiscard]] const std::string& error() const { return error_; }

  /// Null if the library has no such function.
  template <typename Function>
  [[nodiscard]] Function* find(const char* name) const {
    return reinterpret_cast<Function*>(address_of(name));
  }

  /// Where this system may have NVIDIA's management library, in the order to try.
  static std::vector<std::string> nvml_names();

 private:
  [[nodiscard]] void* address_of(const char* name) const;

  void* handle_ = nullptr;
  std::string error_;
};

}  // namespace batchfit
