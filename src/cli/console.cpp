#include "cli/console.hpp"

#include <cerrno>
#include <csignal>
#include <string>
#include <system_error>

#include "cli/exit_code.hpp"
#include "core/text.hpp"
#include "platform/system.hpp"
#include "report/style.hpp"

namespace batchfit {
namespace {

bool output_is_lost = false;

}  // namespace

void print_output(std::string_view text) {
  if (output_is_lost || write_text(stdout, text)) return;
  output_is_lost = true;
  print_error("The result could not be written: " + std::generic_category().message(errno));
}

bool has_lost_output() { return output_is_lost; }

void print_error(std::string_view message) {
  const Style style = Style::of(stderr);
  const std::string text = style.paint(Style::Ink::red, "batchfit:") + " " + printable(message);
  const auto first_line_end = std::min(text.find('\n'), text.size());
  write_text(stderr,
             style.wrap(text.substr(0, first_line_end), "  ") + text.substr(first_line_end) + "\n");
}

std::string with_flags(std::string_view message) {
  std::string text;
  for (auto open = message.find('`'); open != std::string_view::npos; open = message.find('`')) {
    const auto close = message.find_first_not_of("abcdefghijklmnopqrstuvwxyz_", open + 1);
    const bool is_name =
        close != std::string_view::npos && close > open + 1 && message[close] == '`';
    text.append(message.substr(0, is_name ? open : open + 1));
    if (is_name) text += "--" + replace_all(message.substr(open + 1, close - open - 1), "_", "-");
    message.remove_prefix((is_name ? close : open) + 1);
  }
  return text.append(message);
}

void print_usage_error(std::string_view message) { print_error(with_flags(message)); }

int report_interrupt(std::string_view message) {
  print_error(message);
  return exit_code::after_signal(pending_interrupt().value_or(SIGINT));
}

}  // namespace batchfit
