#pragma once

#include <string>

#include "cli/markup.hpp"
#include "cli/outline.hpp"

namespace batchfit {

/// The man page, or docs/cli.md.
std::string render_manual(const Outline& outline, const Markup& markup);

}  // namespace batchfit
