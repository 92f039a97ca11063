#pragma once

namespace batchfit {

struct DoctorArguments {
  bool json = false;
};

/// Prints the CPUs, memory and limits that batchfit finds here.
void run_doctor_command(const DoctorArguments& arguments);

}  // namespace batchfit
