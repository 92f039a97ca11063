#pragma once

#include "cli/search_command.hpp"

namespace batchfit {

/// The arguments of the sweep that `given` resumes, with the options of `given` on top. Moves to
/// the directory in which that sweep began. Throws OptionError.
SearchArguments resumed(const SearchArguments& given);

}  // namespace batchfit
