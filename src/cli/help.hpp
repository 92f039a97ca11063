#pragma once

#include <CLI/CLI.hpp>

#include "cli/outline.hpp"

// How the declared options are shown: by --help, and as an outline.
namespace batchfit {

/// Subcommands that are added afterwards inherit it.
void set_help_format(CLI::App& app);

Outline outline_of(const CLI::App& app);

}  // namespace batchfit
