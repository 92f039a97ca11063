#include "run/recording.hpp"

#include <exception>
#include <system_error>

#include "batchfit/errors.hpp"
#include "core/formatted.hpp"
#include "core/text.hpp"
#include "platform/files.hpp"

namespace batchfit {
namespace {

void saving(const std::filesystem::path& path, const char* advice, const auto& write) {
  try {
    write();
  } catch (const std::system_error& error) {
    throw SaveError(formatted("'{}' could not be written: {}. {}", one_line(path.string()),
                              printable(error.code().message()), advice));
  }
}

void save_in(const std::optional<RunFolder>& folder,
             const std::function<void(const RunFolder&)>& write) {
  if (!folder) return;
  const RunFolder& open = *folder;
  saving(open.path(),
         "What was saved before is intact. Make room there; a sweep can then be resumed.",
         [&] { write(open); });
}

}  // namespace

Options with_telemetry(Goal goal, Options options) {
  if (!options.monitor_interval && (goal == Goal::sweep || !options.output_dir.empty())) {
    options.monitor_interval = Options::default_monitor_interval;
  }
  return options;
}

Recording::Recording(const Options& options) : new_(options.resume.empty()) {
  if (!new_) {
    folder_ = RunFolder::reopen(options.resume);
  } else if (!options.output_dir.empty()) {
    folder_ = RunFolder::create(options.output_dir);
  }
}

void Recording::discard_if_new() const {
  if (folder_ && new_) folder_->discard();
}

void Recording::save_plan(const SweepPlan& plan) const {
  save_in(folder_, [&](const RunFolder& folder) { folder.save_plan(plan); });
}

void Recording::begin_trial(BatchSize size, Workload& workload) const {
  save_in(folder_, [&](const RunFolder& folder) { workload.log_to(folder.open_size(size)); });
}

void Recording::end_trial(BatchSize size, const Workload& workload,
                          const std::function<Result()>& so_far) {
  new_ = false;
  save_in(folder_, [&](const RunFolder& folder) {
    folder.save(so_far());
    folder.add_samples(size, workload.monitor().samples(), workload.monitor().origin());
  });
}

void Recording::finish(const Result& result) const {
  save_in(folder_, [&](const RunFolder& folder) {
    folder.save(result);
    write_atomically(folder.path() / RunFolder::report_name, result.to_html());
  });
}

void Recording::finish_early(Result result) const {
  try {
    std::rethrow_exception(std::current_exception());
  } catch (const OptionError&) {
    if (folder_ && new_) {
      discard_if_new();
      return;
    }
  } catch (const Interrupted&) {
    result.interrupted = true;
  } catch (...) {
    // Ignored: the caller rethrows it.
  }
  try {
    finish(result);
  } catch (const SaveError&) {
    // Ignored: the last trial's files stand.
  }
}

void write_report(const std::filesystem::path& file, std::string_view html) {
  saving(file, "Name a file in a writable folder that has room.",
         [&] { write_atomically(file, html); });
}

}  // namespace batchfit
