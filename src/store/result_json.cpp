#include "batchfit/result.hpp"
#include "batchfit/version.hpp"
#include "store/json.hpp"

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

}  // namespace

std::string Result::to_json() const {
  Json trial_list = Json::array();
  for (const Trial& trial : trials) trial_list.push_back(trial_json(trial));
  const Json json{{"schema_version", schema_version},
                  {"batchfit_version", version},
                  {"goal", goal == Goal::max ? "max" : "tune"},
                  {"batch_size", size_or_null(batch_size)},
                  {"max_batch_size", size_or_null(max_batch_size)},
                  {"limited_by", limited_by ? Json(to_string(*limited_by)) : Json()},
                  {"fastest_batch_size", or_null(fastest_batch_size)},
                  {"items_per_second", or_null(items_per_second)},
                  {"confidence_interval", or_null(confidence_interval)},
                  {"latency_seconds", or_null(latency_seconds)},
                  {"peak_bytes", or_null(peak_bytes)},
                  {"memory_limit_bytes", or_null(memory_limit_bytes)},
                  {"headroom", headroom},
                  {"elapsed_seconds", elapsed_seconds},
                  {"interrupted", interrupted},
                  {"reason", text_or_null(reason)},
                  {"warnings", warnings},
                  {"workload", workload},
                  {"trials", trial_list}};
  return to_text(json);
}

}  // namespace batchfit
