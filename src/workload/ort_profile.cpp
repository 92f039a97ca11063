#include "workload/ort_profile.hpp"

#include <algorithm>
#include <fstream>
#include <functional>
#include <string>

#include <nlohmann/json.hpp>

#include "core/regex.hpp"
#include "core/text.hpp"
#include "platform/files.hpp"

namespace batchfit {
namespace {

using Event = nlohmann::json;
using Times = std::map<std::string, double>;

// A run's nodes are listed before the event of the run itself.
class Runs {
 public:
  void read(const Event& event) {
    const std::string name = event.value("name", "");
    if (name == "model_run") {
      for (const auto& [kind, seconds] : current_) (count_ == 0 ? first_ : later_)[kind] += seconds;
      current_.clear();
      ++count_;
    } else if (event.value("cat", "") == "Node" && name.ends_with("_kernel_time")) {
      constexpr std::size_t most_kinds = 1000;
      const std::string kind = event.value("args", Event::object()).value("op_name", name);
      if (current_.size() < most_kinds) current_[kind] += event.value("dur", 0.0) / 1e6;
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

}  // namespace

std::vector<OperatorTime> read_profile(std::istream& stream) {
  Runs runs;
  const auto on_value = [&](int depth, Event::parse_event_t kind, const Event& value) {
    if (depth != 1 || kind != Event::parse_event_t::object_end) return true;
    runs.read(value);
    return false;
  };
  try {
    const Event emptied = Event::parse(stream, on_value);
  } catch (const Event::exception&) {
    // Ignored: the runs before the damage stand.
  }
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
