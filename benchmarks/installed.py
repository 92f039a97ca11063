"""Where this environment has the command."""

import sysconfig
from pathlib import Path

BATCHFIT = Path(sysconfig.get_path("scripts"), f"batchfit{sysconfig.get_config_var('EXE') or ''}")
