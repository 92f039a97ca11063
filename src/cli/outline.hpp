#pragma once

#include <string>
#include <vector>

// What the command line declares, as plain data for the completions and the manual.
namespace batchfit {

struct FlagOutline {
  /// Such as "-o" and "--output". The long one is last.
  std::vector<std::string> names;
  /// What it takes, such as "FILE.html" or "N|UUID|none". Empty for a switch.
  std::string value;
  std::string help;
  std::string group;
};

struct CommandOutline {
  /// Such as "batchfit cache", and "list". The program itself has no parent.
  std::string parent;
  std::string name;
  std::string summary;
  std::vector<std::string> usages = {};
  std::vector<FlagOutline> flags = {};
  /// What the words that are no flags take, written like a flag's value.
  std::string operand = {};
  /// Whether a command may follow "--".
  bool runs_command = false;
  /// Paragraphs. One that begins with "Examples:" has a command on each further line.
  std::string footer = {};

  [[nodiscard]] std::string path() const { return parent.empty() ? name : parent + " " + name; }
};

/// The program first, and each command before its subcommands.
using Outline = std::vector<CommandOutline>;

}  // namespace batchfit
