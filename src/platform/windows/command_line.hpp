#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace batchfit {

/// Windows gives a program one line, which the program splits itself.
struct CommandLine {
  std::filesystem::path program;
  std::string text;
};

/// The line from which `program` gets `argv` back. A batch file is run by cmd.exe, whose rules
/// differ. Throws std::system_error for an argument that cmd.exe would not leave as text.
CommandLine command_line_of(const std::filesystem::path& program,
                            const std::vector<std::string>& argv);

}  // namespace batchfit
