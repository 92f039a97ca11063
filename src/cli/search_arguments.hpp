#pragma once

#include <CLI/CLI.hpp>

#include "cli/search_command.hpp"

namespace batchfit {

/// Declares the subcommands max, tune and sweep. Whichever is named fills in `arguments`.
void add_search_commands(CLI::App& app, SearchArguments& arguments);

}  // namespace batchfit
