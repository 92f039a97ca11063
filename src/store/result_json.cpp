#include "store/result_json.hpp"

#include <stdexcept>

#include "batchfit/version.hpp"

namespace batchfit {
namespace {

Json text_or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }
Json size_or_null(BatchSize size) { return size > 0 ? Json(size) : Json(); }

Json trial_json(const Trial& trial) {
  return {{"batch_size", trial.batch_size},
          {"outcome", to_string(trial.outcome)},
          {"seconds", or_null(trial.seconds)},
          {"items_per_second", or_null(trial.items_per_second)},
          {"peak_bytes", or_null(trial.peak_bytes)},
          {"steps", trial.steps},
          {"message", text_or_null(trial.message)},
          {"rule", text_or_null(trial.rule)}};
}

template <typename Enum>
Enum named(const std::string& name, Enum last) {
  for (int value = 0; value <= static_cast<int>(last); ++value) {
    if (to_string(static_cast<Enum>(value)) == name) return static_cast<Enum>(value);
  }
  throw std::invalid_argument("'" + name + "' is no outcome or limit");
}

std::string text_at(const Json& json, const char* name) {
  return optional_at<std::string>(json, name).value_or("");
}

Trial trial_from(const Json& json) {
  return {.batch_size = json.at("batch_size"),
          .outcome = named(json.at("outcome"), Outcome::error),
          .seconds = optional_at<double>(json, "seconds"),
          .items_per_second = optional_at<double>(json, "items_per_second"),
          .peak_bytes = optional_at<Bytes>(json, "peak_bytes"),
          .steps = json.at("steps"),
          .message = text_at(json, "message"),
          .rule = text_at(json, "rule")};
}

}  // namespace

Json result_json(const Result& result) {
  Json trials = Json::array();
  for (const Trial& trial : result.trials) trials.push_back(trial_json(trial));
  return {{"schema_version", Result::schema_version},
          {"batchfit_version", version},
          {"goal", result.goal == Goal::max ? "max" : "tune"},
          {"batch_size", size_or_null(result.batch_size)},
          {"max_batch_size", size_or_null(result.max_batch_size)},
          {"limited_by", result.limited_by ? Json(to_string(*result.limited_by)) : Json()},
          {"fastest_batch_size", or_null(result.fastest_batch_size)},
          {"items_per_second", or_null(result.items_per_second)},
          {"confidence_interval", or_null(result.confidence_interval)},
          {"latency_seconds", or_null(result.latency_seconds)},
          {"peak_bytes", or_null(result.peak_bytes)},
          {"memory_limit_bytes", or_null(result.memory_limit_bytes)},
          {"headroom", result.headroom},
          {"elapsed_seconds", result.elapsed_seconds},
          {"interrupted", result.interrupted},
          {"reason", text_or_null(result.reason)},
          {"warnings", result.warnings},
          {"workload", result.workload},
          {"trials", trials}};
}

Result result_from(const Json& json) {
  Result result{
      .goal = json.at("goal") == "max" ? Goal::max : Goal::tune,
      .batch_size = optional_at<BatchSize>(json, "batch_size").value_or(0),
      .max_batch_size = optional_at<BatchSize>(json, "max_batch_size").value_or(0),
      .fastest_batch_size = optional_at<BatchSize>(json, "fastest_batch_size"),
      .items_per_second = optional_at<double>(json, "items_per_second"),
      .confidence_interval = optional_at<std::pair<double, double>>(json, "confidence_interval"),
      .latency_seconds = optional_at<double>(json, "latency_seconds"),
      .peak_bytes = optional_at<Bytes>(json, "peak_bytes"),
      .memory_limit_bytes = optional_at<Bytes>(json, "memory_limit_bytes"),
      .headroom = json.at("headroom"),
      .elapsed_seconds = json.at("elapsed_seconds"),
      .interrupted = json.at("interrupted"),
      .reason = text_at(json, "reason")};
  json.at("warnings").get_to(result.warnings);
  json.at("workload").get_to(result.workload);
  if (const auto limit = optional_at<std::string>(json, "limited_by")) {
    result.limited_by = named(*limit, Limit::plateau);
  }
  for (const Json& trial : json.at("trials")) result.trials.push_back(trial_from(trial));
  return result;
}

std::string Result::to_json() const { return to_text(result_json(*this)); }

}  // namespace batchfit
