#include <mutex>
#include <utility>

#include <nanobind/stl/pair.h>
#include <nanobind/stl/vector.h>

#include "batchfit/jobs.hpp"
#include "bindings/argument.hpp"
#include "core/text.hpp"
#include "platform/host.hpp"
#include "platform/system.hpp"
#include "run/regulator.hpp"
#include "run/thread_probe.hpp"

// The package's wrappers pass every option by name, and the engine runs without the GIL.
namespace batchfit::bindings {
namespace {

Argument argument(const nb::kwargs& options, const char* name) { return {name, options[name]}; }

std::optional<double> optional_number(const nb::kwargs& options, const char* name) {
  return options[name].is_none() ? std::nullopt : std::optional(argument(options, name).number());
}

std::optional<int> optional_count(const nb::kwargs& options, const char* name) {
  return options[name].is_none() ? std::nullopt : std::optional(argument(options, name).count());
}

std::string optional_path(const nb::kwargs& options, const char* name) {
  return options[name].is_none() ? "" : argument(options, name).path();
}

bool truth(const nb::kwargs& options, const char* name) {
  return static_cast<bool>(nb::bool_(nb::object(options[name])));
}

std::string describe_error(nb::handle error) {
  return fmt::format("{}: {}", nb::str(error.type().attr("__name__")).c_str(),
                     Argument("error", nb::str(error)).text());
}

// What a sensor function returned or raised, as the engine takes it.
std::optional<double> to_reading(nb::handle outcome) {
  if (outcome.is_none()) return std::nullopt;
  if (PyExceptionInstance_Check(outcome.ptr())) throw std::runtime_error(describe_error(outcome));
  if (double celsius = 0; !nb::isinstance<nb::str>(outcome) && nb::try_cast(outcome, celsius)) {
    return celsius;
  }
  throw std::runtime_error(
      fmt::format("it returned {}, not a number or None", nb::repr(outcome).c_str()));
}

// Ctrl-C inside a sensor function. It is no std::exception, which would pass for a failed reading.
struct SensorInterrupt {
  std::exception_ptr error;
};

// `function` has to outlive the result.
SensorFunction calling(nb::handle function) {
  return [function] {
    const nb::gil_scoped_acquire gil;
    try {
      return to_reading(function());
    } catch (const nb::python_error& error) {
      if (error.matches(PyExc_Exception)) return to_reading(error.value());
      // NOLINTNEXTLINE(bugprone-std-exception-baseclass)
      throw SensorInterrupt{std::current_exception()};
    }
  };
}

void read_shared_options(const nb::kwargs& options, auto& target) {
  const nb::object sensor = options["sensor"];
  target.verbose = truth(options, "verbose");
  target.sensor_command = optional_path(options, "sensor_command");
  if (PyCallable_Check(sensor.ptr()) != 0) {
    target.sensor = calling(sensor);
  } else if (sensor.is_none() || nb::isinstance<nb::str>(sensor) ||
             nb::hasattr(sensor, "__fspath__")) {
    target.sensor = optional_path(options, "sensor");
  } else {
    throw nb::type_error(
        fmt::format("`sensor` must be a function that returns °C, or a name, not {}.",
                    nb::repr(sensor).c_str())
            .c_str());
  }
}

MessageHandler saying(nb::handle say) {
  return [say](MessageKind kind, const std::string& text) {
    const nb::gil_scoped_acquire gil;
    say(kind == MessageKind::warning, printable(text));
  };
}

// Lets Ctrl-C through, which only the main thread gets.
std::function<void()> signal_check() {
  const nb::module_ threading = nb::module_::import_("threading");
  if (!threading.attr("current_thread")().is(threading.attr("main_thread")())) return [] {};
  return [checked_at = 0.0]() mutable {
    if (now_seconds() - checked_at < 0.05) return;
    checked_at = now_seconds();
    const nb::gil_scoped_acquire gil;
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
  };
}

auto without_gil(auto run) {
  try {
    const nb::gil_scoped_release released;
    return run();
  } catch (const SensorInterrupt& interrupt) {
    std::rethrow_exception(interrupt.error);
  }
}

// It holds no Python object, and its thread never takes the GIL.
class Controller {
 public:
  explicit Controller(const nb::kwargs& keywords) {
    ControllerOptions options{.target_temp = argument(keywords, "target_temp").number(),
                              .max_threads = optional_count(keywords, "max_threads"),
                              .min_threads = argument(keywords, "min_threads").count(),
                              .poll_interval = argument(keywords, "poll_interval").number(),
                              .Kp = optional_number(keywords, "Kp"),
                              .Ki = optional_number(keywords, "Ki"),
                              .Kd = optional_number(keywords, "Kd"),
                              .lookahead = argument(keywords, "lookahead").number()};
    read_shared_options(keywords, options);
    if (std::holds_alternative<SensorFunction>(options.sensor)) {
      options.sensor = [this] { return to_reading(fed_); };
    }
    options.on_message = [this](MessageKind kind, const std::string& text) { queue(kind, text); };
    regulator_ = std::make_unique<Regulator>(options, Actuator::threads);
  }
  Controller(const Controller&) = delete;
  Controller& operator=(const Controller&) = delete;
  ~Controller() {
    // A forked child has no copy of the thread, and would wait for it for ever.
    if (own_process_id() != process_) [[maybe_unused]]
      const Regulator* left = regulator_.release();
  }

  Regulator& regulator() { return *regulator_; }

  void feed(nb::handle reading) {
    fed_ = reading;
    regulator_->poll();
  }

  std::vector<std::pair<bool, std::string>> take_messages() {
    const std::scoped_lock lock(mutex_);
    return std::exchange(messages_, {});
  }

 private:
  void queue(MessageKind kind, const std::string& text) {
    constexpr std::size_t most_waiting = 100;
    const bool is_warning = kind == MessageKind::warning;
    const std::scoped_lock lock(mutex_);
    if (is_warning || messages_.size() < most_waiting)
      messages_.emplace_back(is_warning, printable(text));
  }

  std::int64_t process_ = own_process_id();
  nb::handle fed_;
  std::mutex mutex_;
  std::vector<std::pair<bool, std::string>> messages_;
  std::unique_ptr<Regulator> regulator_;
};

void bind_controller(nb::module_& module) {
  using Released = nb::call_guard<nb::gil_scoped_release>;
  nb::class_<Controller>(module, "Controller")
      .def(nb::init<const nb::kwargs&>())
      .def_prop_ro("max_threads", [](Controller& self) { return self.regulator().most(); })
      .def(
          "start", [](Controller& self) { self.regulator().start(); }, Released())
      .def(
          "stop", [](Controller& self) { self.regulator().stop(); }, Released())
      .def("feed", &Controller::feed, nb::arg().none())
      .def(
          "update",
          [](Controller& self, nb::handle temperature, nb::handle dt) {
            std::optional<double> celsius;
            if (!temperature.is_none()) celsius = Argument("temperature", temperature).number();
            return self.regulator().update(celsius, Argument("dt", dt).number());
          },
          nb::arg().none(), nb::arg().none())
      .def("get_threads", [](Controller& self) { return self.regulator().level(); })
      .def("summary", [](Controller& self) { return self.regulator().summary().to_json(); })
      .def("take_messages", &Controller::take_messages);
}

// `clock` has to outlive the result.
Clock clock_from(nb::handle clock) {
  if (!nb::hasattr(clock, "now") || !nb::hasattr(clock, "sleep")) {
    throw nb::type_error("`clock` must have now() and sleep(seconds).");
  }
  return {[clock] {
            const nb::gil_scoped_acquire gil;
            return Argument("clock.now()", clock.attr("now")()).number();
          },
          [clock](double seconds) {
            const nb::gil_scoped_acquire gil;
            clock.attr("sleep")(seconds);
          }};
}

std::string measure_threads(nb::callable work, nb::handle apply, nb::handle say,
                            const nb::kwargs& keywords) {
  ThreadOptions options{.max_temp = argument(keywords, "max_temp").number(),
                        .low = argument(keywords, "low").count(),
                        .high = optional_count(keywords, "high"),
                        .settle_time = argument(keywords, "settle_time").number(),
                        .work_time = argument(keywords, "work_time").number(),
                        .cooldown_time = argument(keywords, "cooldown_time").number(),
                        .ignore_temp = truth(keywords, "ignore_temp"),
                        .on_message = saying(say)};
  read_shared_options(keywords, options);
  if (!keywords["clock"].is_none()) options.clock = clock_from(keywords["clock"]);
  const Callable callable = callable_from(std::move(work));
  ThreadProbe probe(
      options,
      [&](int threads, const StopTest& /*should_stop*/) {
        const nb::gil_scoped_acquire gil;
        apply(threads);
        return callable.step(threads);
      },
      [check = signal_check()](const std::string& /*activity*/) { check(); });
  return without_gil([&] { return probe.run_and_tell(); }).to_json();
}

JobOptions job_options(const nb::kwargs& keywords) {
  JobOptions options{.target_temp = argument(keywords, "target_temp").number(),
                     .max_concurrent = argument(keywords, "max_concurrent").count(),
                     .settle_time = argument(keywords, "settle_time").number(),
                     .poll_interval = argument(keywords, "poll_interval").number(),
                     .cooldown_margin = argument(keywords, "cooldown_margin").number(),
                     .max_wait = optional_number(keywords, "max_wait"),
                     .resume = truth(keywords, "resume")};
  read_shared_options(keywords, options);
  return options;
}

std::vector<int> run_jobs(const std::vector<std::pair<nb::bytes, std::vector<nb::bytes>>>& given,
                          nb::handle say, nb::handle keep_summary, const nb::kwargs& keywords) {
  std::vector<Job> jobs;
  for (const auto& [name, argv] : given) {
    jobs.push_back({{name.c_str(), name.size()}, {}});
    for (const nb::bytes& word : argv) jobs.back().argv.emplace_back(word.c_str(), word.size());
  }
  JobOptions options = job_options(keywords);
  options.on_message = saying(say);
  options.on_progress = [check = signal_check()](const JobProgress& /*progress*/) { check(); };
  const std::string cwd = optional_path(keywords, "cwd");
  const std::string log_dir = optional_path(keywords, "log_dir");

  ThermalJobManager manager(options);
  std::map<std::string, int> by_name;
  try {
    by_name = without_gil([&] { return manager.run(jobs, cwd, log_dir); });
  } catch (const std::exception&) {
    keep_summary(manager.summary().to_json());
    throw;
  }
  keep_summary(manager.summary().to_json());
  std::vector<int> exit_codes(jobs.size());
  std::ranges::transform(jobs, exit_codes.begin(),
                         [&](const Job& job) { return by_name[job.name]; });
  return exit_codes;
}

template <typename Error>
void bind_error(nb::module_& module, const char* name, const char* doc) {
  const nb::exception<Error> type(module, name, PyExc_RuntimeError);
  type.attr("__module__") = "batchfit";
  type.attr("__doc__") = doc;
}

}  // namespace

void bind_thermal(nb::module_& module) {
  bind_error<NoSensorError>(module, "NoSensorError", "No temperature can be read.");
  bind_error<TooHotError>(module, "TooHotError",
                          "The machine is too hot, with nothing left to cut.");
  bind_controller(module);
  module.def("measure_threads", measure_threads);
  module.def("check_job_options", [](const nb::kwargs& keywords) {
    const ThermalJobManager checked(job_options(keywords));
  });
  module.def("run_jobs", run_jobs);
  module.def("usable_cpus", [] { return read_host_cpus().usable(); });
  nb::list variables;
  for (const char* name : thread_variables) variables.append(name);
  module.attr("THREAD_VARIABLES") = nb::tuple(variables);
}

}  // namespace batchfit::bindings
