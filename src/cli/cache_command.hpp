#pragma once

namespace batchfit {

struct CacheArguments {
  bool clear = false;
  bool json = false;
};

/// Lists the cache's entries, or removes them. Throws std::runtime_error if some remain.
void run_cache_command(const CacheArguments& arguments);

}  // namespace batchfit
