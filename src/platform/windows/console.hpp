#pragma once

#include <vector>

#include "platform/process.hpp"
#include "platform/windows/win32.hpp"

namespace batchfit {

/// The processes that share this one's console, itself too. Empty if it has none.
std::vector<ProcessId> console_processes();

/// Ends one wait at each Ctrl-C or Ctrl-Break, once they are caught.
HANDLE interrupt_event();
/// From here on those two only set the event, for a command that gets them too and decides.
void leave_interrupts_to_command();

}  // namespace batchfit
