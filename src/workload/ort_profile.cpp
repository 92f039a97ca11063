#include "workload/ort_profile.hpp"

#include <algorithm>
#include <fstream>
#include <functional>
#include <optional>
#include <string>
#include <utility>

#include <nlohmann/json.hpp>

#include "core/limits.hpp"
#include "core/regex.hpp"
#include "core/text.hpp"
#include "platform/files.hpp"

namespace batchfit {
namespace {

using Times = std::map<std::string, double>;

struct Event {
  std::string name = {};
  std::string category = {};
  std::optional<std::string> operator_name = {};
  double microseconds = 0;
};

void add_time(Times& times, const std::string& kind, double seconds) {
  constexpr std::size_t most_kinds = 1000;
  if (times.size() < most_kinds || times.contains(kind)) times[kind] += seconds;
}

// A run's nodes are listed before the event of the run itself.
class Runs {
 public:
  void read(const Event& event) {
    if (event.name == "model_run") {
      for (const auto& [kind, seconds] : current_)
        add_time(count_ == 0 ? first_ : later_, kind, seconds);
      current_.clear();
      ++count_;
    } else if (event.category == "Node" && event.name.ends_with("_kernel_time")) {
      add_time(current_, event.operator_name.value_or(event.name), event.microseconds / 1e6);
    }
  }

  [[nodiscard]] std::vector<OperatorTime> per_run() const {
    std::vector<OperatorTime> operators;
    const Times& single = count_ == 0 ? current_ : first_;
    for (const auto& [kind, seconds] : count_ > 1 ? later_ : single) {
      operators.push_back({one_line(kind), seconds / std::max(1, count_ - 1)});
    }
    std::ranges::sort(operators, std::greater(), &OperatorTime::seconds);
    return operators;
  }

 private:
  Times current_;
  Times first_;
  Times later_;
  int count_ = 0;
};

// Picks the few fields that matter from [{"cat": ..., "args": {"op_name": ...}}, ...], and builds
// no value, so that memory does not grow with the file. It stops at any damage.
class EventReader final : public nlohmann::json::json_sax_t {
 public:
  explicit EventReader(Runs& runs) : runs_(runs) {}

  bool null() override { return true; }
  bool boolean(bool /*value*/) override { return true; }
  bool binary(binary_t& /*value*/) override { return true; }
  bool number_integer(number_integer_t value) override {
    return number(static_cast<double>(value));
  }
  bool number_unsigned(number_unsigned_t value) override {
    return number(static_cast<double>(value));
  }
  bool number_float(number_float_t value, const string_t& /*text*/) override {
    return number(value);
  }
  bool string(string_t& value) override {
    if (depth_ == event_depth && field_ == "name") event_.name = value;
    if (depth_ == event_depth && field_ == "cat") event_.category = value;
    if (depth_ == event_depth + 1 && names_operator_) event_.operator_name = value;
    return true;
  }
  bool key(string_t& name) override {
    if (depth_ == event_depth) field_ = name;
    names_operator_ = field_ == "args" && name == "op_name";
    return true;
  }
  bool start_array(std::size_t /*size*/) override { return ++depth_ <= limits::json_depth; }
  bool start_object(std::size_t /*size*/) override { return ++depth_ <= limits::json_depth; }
  bool end_array() override {
    --depth_;
    return true;
  }
  bool end_object() override {
    if (depth_-- == event_depth) runs_.read(std::exchange(event_, {}));
    return true;
  }
  bool parse_error(std::size_t /*position*/, const std::string& /*token*/,
                   const nlohmann::json::exception& /*error*/) override {
    return false;
  }

 private:
  static constexpr std::size_t event_depth = 2;

  bool number(double value) {
    const bool is_time = value >= 0 && value <= limits::printed_figure;
    if (depth_ == event_depth && field_ == "dur" && is_time) event_.microseconds = value;
    return true;
  }

  Runs& runs_;
  Event event_;
  std::size_t depth_ = 0;
  std::string field_;
  bool names_operator_ = false;
};

}  // namespace

std::vector<OperatorTime> read_profile(std::istream& stream) {
  Runs runs;
  EventReader reader(runs);
  nlohmann::json::sax_parse(stream, &reader);  // The runs before any damage stand.
  return runs.per_run();
}

ProfileWatch::ProfileWatch(std::vector<std::filesystem::path> folders)
    : folders_(std::move(folders)), seen_(look()) {}

std::vector<OperatorTime> ProfileWatch::read_new() {
  const Stamps before = std::exchange(seen_, look());
  const Stamps::value_type* newest = nullptr;
  for (const auto& file : seen_) {
    const auto known = before.find(file.first);
    if (known != before.end() && known->second == file.second) continue;
    if (newest == nullptr || file.second > newest->second) newest = &file;
  }
  if (newest == nullptr) return {};
  std::ifstream stream(newest->first, std::ios::binary);
  return read_profile(stream);
}

ProfileWatch::Stamps ProfileWatch::look() const {
  // A program may choose the start of the name; the date after it is ONNX Runtime's.
  static const Regex name(R"((?:profile.*|_\d{4}-\d\d-\d\d_\d\d-\d\d-\d\d.*)\.json$)", "");
  Stamps stamps;
  for (const auto& folder : folders_) {
    for (const auto& file : entries_of(folder)) {
      std::error_code ignored;
      if (name.matches(file.filename().string()) && is_regular_file(file, ignored)) {
        stamps[file] = last_write_time(file, ignored);
      }
    }
  }
  return stamps;
}

}  // namespace batchfit
