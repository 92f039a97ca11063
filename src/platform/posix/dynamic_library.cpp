#include "platform/dynamic_library.hpp"

#include <dlfcn.h>

namespace batchfit {

DynamicLibrary::DynamicLibrary(const std::string& name)
    : handle_(dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL)) {
  if (const char* error = handle_ == nullptr ? dlerror() : nullptr) error_ = error;
}

void* DynamicLibrary::address_of(const char* name) const {
  return handle_ != nullptr ? dlsym(handle_, name) : nullptr;
}

}  // namespace batchfit
