#pragma once

#include <string>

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

  /// The name under which this system has NVIDIA's management library.
  static const char* nvml_name();

 private:
  [[nodiscard]] void* address_of(const char* name) const;

  void* handle_;
  std::string error_;
};

}  // namespace batchfit
