#pragma once

namespace batchfit {

/// Prints the CPUs, memory and limits that batchfit finds here.
void run_doctor_command(bool json);

}  // namespace batchfit
