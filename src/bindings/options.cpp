#include <cmath>
#include <functional>
#include <map>

#include <fmt/format.h>
#include <nanobind/stl/string.h>

#include "batchfit/errors.hpp"
#include "bindings/bindings.hpp"
#include "core/quantities.hpp"

namespace batchfit::bindings {
namespace {

// One keyword argument, read as whichever type its option has.
class Argument {
 public:
  Argument(std::string name, nb::handle value) : name_(std::move(name)), value_(value) {}

  [[nodiscard]] BatchSize size() const {
    const bool is_integer = !is_bool() && PyIndex_Check(value_.ptr()) != 0;
    if (BatchSize size = 0; is_integer && nb::try_cast(nb::int_(value_), size)) return size;
    // 1e6 is a fair way to write a size; NaN and 2.5 are values of the right type that are wrong.
    const double whole = number("a whole number");
    if (whole != std::floor(whole) || std::abs(whole) > 0x1p62) {
      throw OptionError(fmt::format("`{}` must be a whole number in range, not {}.", name_, whole));
    }
    return static_cast<BatchSize>(whole);
  }

  [[nodiscard]] double number(const char* expected = "a number") const {
    double number = 0;
    if (is_bool() || is_text() || !nb::try_cast(value_, number)) refuse(expected);
    return number;
  }

  [[nodiscard]] bool flag() const {
    if (!is_bool()) refuse("True or False");
    return nb::cast<bool>(value_);
  }

  [[nodiscard]] std::string text() const {
    if (!is_text()) refuse("a string");
    const nb::bytes encoded(value_.attr("encode")("utf-8", "backslashreplace"));
    return {encoded.c_str(), encoded.size()};
  }

  [[nodiscard]] std::string path() const {
    if (!is_text() && !nb::hasattr(value_, "__fspath__")) refuse("a path");
    const nb::bytes encoded(nb::module_::import_("os").attr("fsencode")(value_));
    return {encoded.c_str(), encoded.size()};
  }

  [[nodiscard]] std::string gpu() const { return is_text() ? text() : std::to_string(size()); }

  [[nodiscard]] Bytes bytes() const { return bytes_from(name_.c_str(), value_); }

  [[nodiscard]] Objective objective() const {
    if (const auto named = objective_named(text())) return *named;
    throw OptionError(fmt::format("`objective` must be 'throughput' or 'energy', not {}.",
                                  nb::repr(value_).c_str()));
  }

  [[nodiscard]] MemoryLimit memory_limit() const {
    if (is_text()) return nb::cast<std::string>(value_);
    return number("a number of bytes, or text such as '8G' or '90%'");
  }

  [[nodiscard]] std::vector<BatchSize> sizes() const {
    if (is_text()) return parse_batch_sizes(nb::cast<std::string>(value_));
    std::vector<BatchSize> sizes;
    for (const nb::handle item : items("a list of sizes")) {
      sizes.push_back(Argument(name_, item).size());
    }
    if (sizes.empty()) throw OptionError("`batch_sizes` is empty. List sizes, or leave it out.");
    return sizes;
  }

  [[nodiscard]] std::vector<std::string> texts() const {
    constexpr const char* expected = "a string or a list of strings";
    if (is_text()) return {nb::cast<std::string>(value_)};
    std::vector<std::string> texts;
    for (const nb::handle item : items(expected)) {
      if (!nb::isinstance<nb::str>(item)) Argument(name_, item).refuse(expected);
      texts.push_back(nb::cast<std::string>(item));
    }
    return texts;
  }

 private:
  [[nodiscard]] bool is_text() const { return nb::isinstance<nb::str>(value_); }
  [[nodiscard]] bool is_bool() const { return nb::isinstance<nb::bool_>(value_); }

  [[nodiscard]] nb::handle items(const char* expected) const {
    if (!nb::isinstance<nb::iterable>(value_)) refuse(expected);
    return value_;
  }

  [[noreturn]] void refuse(const char* expected) const {
    throw nb::type_error(
        fmt::format("`{}` must be {}, not {}.", name_, expected, nb::repr(value_).c_str()).c_str());
  }

  std::string name_;
  nb::handle value_;
};

using Setter = std::function<void(Options&, const Argument&)>;

template <typename Field, typename Read>
Setter setter(Field Options::* field, Read read) {
  return [=](Options& options, const Argument& argument) {
    options.*field = std::invoke(read, argument);
  };
}

template <typename Field>
Setter knob(Field Schedule::* field) {
  return [=](Options& options, const Argument& argument) {
    options.schedule.*field = argument.size();
  };
}

const std::map<std::string, Setter>& setters() {
  const auto number = [](const Argument& argument) { return argument.number(); };
  static const std::map<std::string, Setter> table{
      {"low", setter(&Options::low, &Argument::size)},
      {"high", setter(&Options::high, &Argument::size)},
      {"multiple_of", setter(&Options::multiple_of, &Argument::size)},
      {"batch_sizes", setter(&Options::batch_sizes, &Argument::sizes)},
      {"memory_limit", setter(&Options::memory_limit, &Argument::memory_limit)},
      {"headroom", setter(&Options::headroom, number)},
      {"tolerance", setter(&Options::tolerance, number)},
      {"max_latency", setter(&Options::max_latency, number)},
      {"latency_percentile", setter(&Options::latency_percentile, number)},
      {"timeout", setter(&Options::timeout, number)},
      {"time_budget", setter(&Options::time_budget, number)},
      {"dataset_size", setter(&Options::dataset_size, &Argument::size)},
      {"oom_pattern", setter(&Options::oom_pattern, &Argument::texts)},
      {"preferred_multiple", setter(&Options::preferred_multiple, &Argument::size)},
      {"host_reserve", setter(&Options::host_reserve, number)},
      {"always_take_headroom", setter(&Options::always_take_headroom, &Argument::flag)},
      {"cache_key", setter(&Options::cache_key, &Argument::text)},
      {"objective", setter(&Options::objective, &Argument::objective)},
      {"gpu", setter(&Options::gpu, &Argument::gpu)},
      {"monitor_interval", setter(&Options::monitor_interval, number)},
      {"large_allocation", setter(&Options::large_allocation, &Argument::bytes)},
      {"repeats", setter(&Options::repeats, &Argument::size)},
      {"output_dir", setter(&Options::output_dir, &Argument::path)},
      {"resume", setter(&Options::resume, &Argument::path)},
      {"warmup_steps", knob(&Schedule::warmup_steps)},
      {"probe_steps", knob(&Schedule::probe_steps)},
      {"timing_steps", knob(&Schedule::timing_steps)},
      {"final_steps", knob(&Schedule::final_steps)},
      {"verify_steps", knob(&Schedule::verify_steps)},
      {"patience", knob(&Schedule::patience)},
      {"timed_sizes", knob(&Schedule::timed_sizes)},
      {"neighbours", knob(&Schedule::neighbours)},
      {"finalists", knob(&Schedule::finalists)},
      {"rounds", knob(&Schedule::rounds)},
  };
  return table;
}

}  // namespace

Bytes bytes_from(const char* name, nb::handle value) {
  try {
    if (const auto bytes = Argument(name, value).memory_limit().bytes()) return *bytes;
  } catch (const OptionError&) {
    // Ignored: its advice is about `memory_limit`, which also takes shares.
  }
  throw OptionError(
      fmt::format("`{}` must be a size such as '24GiB', or a number of bytes, not {}.", name,
                  nb::repr(value).c_str()));
}

Options options_from(const nb::kwargs& keywords) {
  Options options;
  for (const auto [key, value] : keywords) {
    const auto name = nb::cast<std::string>(key);
    const auto entry = setters().find(name);
    if (entry == setters().end()) {
      std::string known;
      for (const auto& [option, set] : setters()) known += (known.empty() ? "" : ", ") + option;
      throw nb::type_error(
          fmt::format("There is no option `{}`. The options are {}.", name, known).c_str());
    }
    if (!value.is_none()) entry->second(options, Argument(name, value));
  }
  return options;
}

}  // namespace batchfit::bindings
