#include "store/job_file.hpp"

#include <map>
#include <set>
#include <utility>

#include "batchfit/errors.hpp"
#include "core/encoding.hpp"
#include "core/formatted.hpp"
#include "core/limits.hpp"
#include "core/quantities.hpp"
#include "core/regex.hpp"
#include "core/shell_words.hpp"
#include "core/text.hpp"
#include "platform/files.hpp"
#include "platform/process.hpp"
#include "platform/system.hpp"
#include "store/job_logs.hpp"
#include "store/text_file.hpp"

namespace batchfit {
namespace {

struct Line {
  std::size_t number;
  std::string text;
};

// Without blank lines and comments. A last word that is a backslash joins a line to the next;
// the end of a Windows path does not.
std::vector<Line> lines_of(const std::string& content, const std::filesystem::path& file) {
  const std::string text = replace_all(replace_all(content, "\r\n", "\n"), "\r", "\n");
  std::vector<Line> lines;
  bool continued = false;
  for (std::size_t start = 0, number = 1; start < text.size(); ++number) {
    const std::size_t end = std::min(text.find('\n', start), text.size());
    // Files that were joined keep the byte-order mark of each, and old editors end with Ctrl-Z.
    const std::string whole = replace_all(text.substr(start, end - start), byte_order_mark, "");
    const std::string_view line = trim(whole);
    start = end + 1;
    if (!continued && (line.empty() || line.starts_with('#') || line == "\x1a")) continue;
    if (!continued) lines.push_back({number, ""});
    continued = line == "\\" || line.ends_with(" \\") || line.ends_with("\t\\");
    lines.back().text.append(lines.back().text.empty() ? "" : " ");
    lines.back().text.append(trim(line.substr(0, line.size() - (continued ? 1 : 0))));
    if (lines.back().text.size() > limits::line_bytes) {
      refuse_file(file, lines.back().number,
                  formatted("the job is over {}, which is more than a program can be given. Pass "
                            "its data in a file",
                            format_bytes(limits::line_bytes)));
    }
    if (lines.size() > limits::records) {
      refuse_file(file, number,
                  formatted("there are more than {} jobs. Split the file", limits::records));
    }
  }
  return lines;
}

// From the command and not its line, so that --resume knows it after the file was edited.
std::string name_for(std::string_view command) {
  constexpr std::size_t longest = 60;
  std::string name;
  for (const char letter : command) {
    const bool is_plain = (letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z') ||
                          (letter >= '0' && letter <= '9');
    if (is_plain || (!name.empty() && (letter == '.' || letter == '_'))) {
      name += letter;
    } else if (!name.empty() && name.back() != '-') {
      name += '-';
    }
  }
  if (name.ends_with('-')) name.pop_back();
  if (name.size() > longest) {
    name = name.substr(0, longest / 2) + "~" + name.substr(name.size() - longest / 2);
  }
  if (is_forbidden_name(name)) return "job-" + name;
  return name.empty() ? "job" : name;
}

std::vector<std::string> arguments_of(std::string_view command, bool shell) {
  if (shell) return shell_command(std::string(command));
  std::vector<std::string> words = split_words(command, this_system().shell);
  static const Regex assignment(R"(^[A-Za-z_]\w*=)", "");
  if (assignment.matches(command)) words.insert(words.begin(), "env");
  return words;
}

// The index of each job without a name, and the stem of the one that it gets.
using Stems = std::vector<std::pair<std::size_t, std::string>>;

void name_the_rest(std::vector<Job>& jobs, const Stems& unnamed,
                   std::map<std::string, std::size_t> taken) {
  std::map<std::string, int> uses;
  for (const auto& [index, stem] : unnamed) {
    std::string& name = jobs[index].name;
    while (name.empty() || !taken.emplace(file_identity(name), 0).second) {
      const int use = ++uses[stem];
      name = use == 1 ? stem : formatted("{}+{}", stem, use);
    }
  }
}

}  // namespace

std::vector<Job> read_job_file(const std::filesystem::path& file, bool shell) {
  const std::filesystem::path shown = file == "-" ? "The standard input" : file;
  std::vector<Job> jobs;
  std::size_t words = 0;
  std::map<std::string, std::size_t> given_names;
  Stems unnamed;
  for (const auto& [number, text] : lines_of(read_job_text(file), shown)) {
    static const Regex label(R"(^([^\s'"]*)\s*:(?:\s|$))", "");
    const bool is_named = label.matches(text) && !text.starts_with(':');
    const std::string name(is_named ? label.last_capture(text).value_or("") : "");
    const std::string_view whole = text;
    const auto command = is_named ? trim(whole.substr(text.find(':', name.size()) + 1)) : whole;
    try {
      jobs.push_back({name, arguments_of(command, shell)});
      if (command.empty()) jobs.back().argv.clear();
      check_job({is_named ? name : "job", jobs.back().argv});
    } catch (const OptionError& error) {
      const std::string_view problem = error.what();
      refuse_file(shown, number, problem.substr(0, problem.size() - 1));
    }
    words += jobs.back().argv.size();
    if (words > limits::values) {
      refuse_file(shown, number,
                  formatted("there are more than {} words. Split the file", limits::values));
    }
    if (!is_named) {
      unnamed.emplace_back(jobs.size() - 1, name_for(command));
    } else if (const auto [first, is_new] = given_names.emplace(file_identity(name), number);
               !is_new) {
      refuse_file(shown, number,
                  formatted("the name '{}' is a duplicate of line {}, and both would write one "
                            "log. Rename one",
                            one_line(name), first->second));
    }
  }
  if (jobs.empty()) refuse_file(shown, 0, "it has no job. Put a command on each line");

  name_the_rest(jobs, unnamed, std::move(given_names));
  return jobs;
}

}  // namespace batchfit
