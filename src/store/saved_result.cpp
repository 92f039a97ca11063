#include "store/saved_result.hpp"

#include <algorithm>
#include <stdexcept>

#include "analysis/usage.hpp"
#include "batchfit/errors.hpp"
#include "core/text.hpp"
#include "store/json_text.hpp"
#include "store/result_json.hpp"
#include "store/run_folder.hpp"
#include "store/sweep_csv.hpp"
#include "store/text_file.hpp"

namespace batchfit {
namespace {

namespace fs = std::filesystem;

Result load_file(const fs::path& file) {
  const std::string text = read_text_file(file);
  if (!trim(text).starts_with('{') && to_lower(file.extension().string()) != ".json") {
    return read_results_csv(text, file);
  }
  const Json json = parse_json(text, file);
  try {
    return result_from(json);
  } catch (const std::invalid_argument& error) {
    refuse_file(file, 0, error.what());
  }
}

void add_telemetry(const fs::path& folder, Result& result) {
  std::vector<Sample> samples;
  for (const SizeSummary& size : result.sizes) {
    const fs::path file = folder / RunFolder::samples_name(size.batch_size);
    if (std::error_code ignored; !fs::exists(file, ignored)) continue;
    try {
      const std::vector<Sample> more = read_samples_csv(file, size.batch_size);
      samples.insert(samples.end(), more.begin(), more.end());
    } catch (const OptionError& error) {
      result.warnings.push_back(std::string("Some telemetry is left out. ") + error.what());
    }
  }
  std::ranges::sort(samples, {}, &Sample::seconds);
  Timeline timeline;
  for (Sample sample : samples) {
    sample.seconds -= samples.front().seconds;
    timeline.add(sample);
  }
  result.telemetry = timeline.samples();
}

}  // namespace

Result load_result(const fs::path& path) {
  std::error_code ignored;
  fs::path file = path;
  if (fs::is_directory(path, ignored)) {
    const bool has_result = fs::exists(path / RunFolder::result_name, ignored);
    file /= has_result ? RunFolder::result_name : RunFolder::table_name;
    if (!fs::exists(file, ignored)) {
      refuse_file(path, 0, "it holds neither a result.json nor a batch_results.csv");
    }
  }
  Result result = load_file(file);
  if (file.filename() == RunFolder::table_name) add_telemetry(file.parent_path(), result);
  return result;
}

}  // namespace batchfit
