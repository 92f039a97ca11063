#pragma once

#include <string>
#include <variant>
#include <vector>

#include "cli/cache_command.hpp"
#include "cli/compare_command.hpp"
#include "cli/doctor_command.hpp"
#include "cli/report_command.hpp"
#include "cli/search_command.hpp"
#include "cli/thermal_commands.hpp"

namespace batchfit {

/// The help, the version, the manual or completions were asked for.
struct TextToPrint {
  std::string text;
};

using Invocation =
    std::variant<SearchArguments, DoctorArguments, CacheArguments, ReportArguments,
                 CompareArguments, ThreadsArguments, GovernArguments, JobsArguments, TextToPrint>;

/// `words` are the arguments after the program's name. Throws OptionError.
Invocation parse_arguments(std::vector<std::string> words);

}  // namespace batchfit
